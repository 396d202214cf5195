"""Fetch and LocalFiles: the listeners that bring a date's files, and keep a copy of each."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tminus.batch.context import JobContext, StepContext
from tminus.core.errors import UsageError
from tminus.files import pattern as patterns
from tminus.files.day import DayFiles
from tminus.files.kept import KeptFiles
from tminus.files.listing import Listed, files_by_hand, list_day
from tminus.files.pattern import Pattern
from tminus.files.sources import Source, open_source
from tminus.files.sources.local import LocalSource
from tminus.store.checkpoints import digest
from tminus.store.fetches import FetchRecord
from tminus.store.seats import seat_at


@dataclass(frozen=True, kw_only=True)
class Files(ABC):
    marker: str | None = None
    allow_repeats: bool = False  # may a file hold just what another date's did?

    @property
    @abstractmethod
    def template(self) -> str: ...

    @abstractmethod
    def _fill(self, template: str, values: Mapping[str, Any]) -> Pattern: ...

    @abstractmethod
    def _source(self, job: JobContext, pattern: Pattern) -> tuple[Source, str]:
        """And the folder for the copies, below the instance's."""

    def before_job(self, job: JobContext) -> None:
        self.day(job)

    def before_step(self, step: StepContext) -> None:
        self.day(step)

    def paths(self, context: JobContext | StepContext) -> dict[str, Path]:
        """By name, the kept copies, once they are whole."""
        day = self.day(context)
        return {file.name: Path(day.whole(index).path or "") for index, file in enumerate(day.listing)}

    def day(self, context: JobContext | StepContext) -> DayFiles:
        """Lists the files and starts their download, once in an execution."""
        job, values = context.job if isinstance(context, StepContext) else context, context.values
        pattern, marker = (
            self._fill(self.template, values),
            self._fill(self.marker, values) if self.marker else None,
        )
        day: DayFiles = job.shared((self, pattern), lambda: self._start(job, pattern, marker))
        return day

    def _start(self, job: JobContext, pattern: Pattern, marker: Pattern | None) -> DayFiles:
        repository, parameters = job.repository, job.parameters
        by_hand = files_by_hand(job.options.files, pattern, marker) if job.options.files else {}
        source, folder = self._source(job, pattern)
        job.resources.callback(source.close)
        record = FetchRecord(
            repository, job.name, parameters.key, job.execution_id, source.name, str(pattern)
        )
        instance = parameters.key[:12]
        if day := parameters.business_date:
            instance = f"{day}" if len(parameters.identity) == 1 else f"{day}-{instance}"
        kept = KeptFiles(repository.settings.state_folder("files") / job.name / instance / folder)
        if job.is_worker and (fetched := record.current()) and all(file.sha256 for file in fetched):
            return DayFiles(job, source, [Listed(file) for file in fetched], kept, record)
        listing = list_day(source, pattern, marker, record.earlier(), kept, by_hand)
        return job.resources.enter_context(DayFiles(job, source, listing, kept, record))


@dataclass(frozen=True)
class Fetch(Files):
    """Fetches the files that match `pattern`, once `marker` is there. Both may name parameters in braces."""

    source: str
    pattern: str

    def __post_init__(self) -> None:
        for template in filter(None, (self.marker, self.pattern or "/")):
            patterns.check_template(template)

    @property
    def template(self) -> str:
        return self.pattern

    def _fill(self, template: str, values: Mapping[str, Any]) -> Pattern:
        return patterns.fill(template, values)

    def _source(self, job: JobContext, pattern: Pattern) -> tuple[Source, str]:
        job.resources.enter_context(seat_at(job.repository, self.source, job.check))
        # Another folder may hold a file of the same name, size and time.
        return open_source(
            self.source, job.repository.settings, job.repository.stop
        ), f"{self.source}/{pattern.folder}"


@dataclass(frozen=True)
class LocalFiles(Files):
    """Like Fetch, for a path on this machine. A relative one starts at the workspace."""

    pattern: str | Path

    def __post_init__(self) -> None:
        if not isinstance(self.pattern, str | Path):
            raise UsageError(f"files are given as a Fetch or as a path, found {self.pattern!r}")
        patterns.names_in(self.template)

    @property
    def template(self) -> str:
        return str(self.pattern)

    def _fill(self, template: str, values: Mapping[str, Any]) -> Pattern:
        return patterns.fill_local(template, values)

    def _source(self, job: JobContext, pattern: Pattern) -> tuple[Source, str]:
        return LocalSource(
            "local", Path(job.repository.settings.workspace)
        ), f"local/{digest(pattern.folder)[:8]}"


def as_files(given: Files | str | Path) -> Files:
    return given if isinstance(given, Files) else LocalFiles(given)
