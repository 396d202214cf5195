"""Fetch: the listener that brings a date's files from a source."""

from dataclasses import KW_ONLY, dataclass

from tminus.batch.context import JobContext, StepContext
from tminus.files import pattern as patterns
from tminus.files.day import DayFiles
from tminus.files.kept import KeptFiles
from tminus.files.listing import files_by_hand, list_day
from tminus.files.sources import open_source
from tminus.store.fetches import FetchRecord


@dataclass(frozen=True)
class Fetch:
    """Fetches the files that match `pattern`, once `marker` is there. Both may name parameters in braces."""

    source: str
    pattern: str
    _: KW_ONLY
    marker: str | None = None
    allow_repeats: bool = False  # may a file hold just what another date's did?

    def __post_init__(self) -> None:
        for template in filter(None, (self.marker, self.pattern or "/")):
            patterns.check_template(template)

    def before_job(self, context: JobContext) -> None:
        self.files(context)

    def before_step(self, context: StepContext) -> None:
        self.files(context.job)

    def files(self, context: JobContext) -> DayFiles:
        """Lists the files and starts their download, once in an execution."""
        day: DayFiles = context.shared(self, lambda: self._start(context))
        return day

    def _start(self, context: JobContext) -> DayFiles:
        repository, parameters = context.repository, context.parameters
        pattern = patterns.fill(self.pattern, parameters)
        marker = patterns.fill(self.marker, parameters) if self.marker else None
        by_hand = files_by_hand(context.options.files, pattern, marker) if context.options.files else {}
        source = open_source(self.source, repository.settings, repository.stop)
        context.resources.callback(source.close)
        record = FetchRecord(
            repository, context.job_name, parameters.key, context.execution_id, self.source, str(pattern)
        )
        instance = parameters.key[:12]
        if day := parameters.business_date:
            instance = f"{day}" if len(parameters.identity) == 1 else f"{day}-{instance}"
        # Another folder may hold a file of the same name, size and time.
        place = repository.settings.state_folder("files") / context.job_name / instance / self.source
        kept = KeptFiles(place / pattern.folder)
        listing = list_day(source, pattern, marker, record.earlier(), kept, by_hand)
        return context.resources.enter_context(DayFiles(context, source, listing, kept, record))
