"""Fetch and LocalFiles: the listeners that bring a date's files, and keep a copy of each."""

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tminus.batch.context import JobContext, StepContext
from tminus.batch.steps import chunk_step_in
from tminus.core.errors import UsageError
from tminus.core.logs import log
from tminus.files import pattern as patterns
from tminus.files.pattern import Pattern
from tminus.files.sources import Source, open_source
from tminus.files.sources.local import LocalSource
from tminus.store.checkpoints import digest
from tminus.store.fetches import FetchRecord
from tminus.store.seats import seat_at
lazy from tminus.files.contents import Contents
lazy from tminus.files.day import DayFiles
lazy from tminus.files.kept import KeptFiles
lazy from tminus.files.listing import Listed, Wanted, files_by_hand, list_day
lazy from tminus.files.packing.scratch import scratch_folder
lazy from tminus.files.packing.unpack import Unpacker

_ITS_FILE = "{file}"  # in a marker
_LONGEST_STEADY = 600


@dataclass(frozen=True, kw_only=True)
class Files(ABC):
    marker: str | None = None
    allow_repeats: bool = False  # may a file hold just what another date's did?
    expect: int | None = None  # how many files there are
    steady: float = 0  # seconds for which they must not change, where nothing else shows that they are whole
    unpack: bool = True
    members: str = "*"  # which of a zip's

    def _check_options(self) -> None:
        if not (self.expect is None or (type(self.expect) is int and self.expect > 0)):
            raise UsageError(f"expect is a number of files, found {self.expect!r}")
        if not isinstance(self.steady, int | float) or not 0 <= self.steady <= _LONGEST_STEADY:
            raise UsageError(f"steady is a number of seconds up to {_LONGEST_STEADY}, found {self.steady!r}")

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
        wanted = self._wanted(job, values)
        day: DayFiles = job.shared((self, wanted.pattern), lambda: self._start(job, wanted))
        return day

    def contents(self, step: StepContext) -> Contents:
        job, day = step.job, self.day(step)
        if job.options.files and _is_the_only_reader(step) and not any(file.by_hand for file in day.listing):
            wanted = self._fill(self.template, step.values).glob
            raise UsageError(
                f"no file in {job.options.files} matches {wanted}; give each its name at the source"
            )

        def folder() -> Path:
            return job.resources.enter_context(
                scratch_folder(job.repository.settings.state_folder("scratch"))
            )

        def markers() -> list[Path]:
            """They are fetched and kept as any file is."""
            changes: Any = {"pattern": self._any_marker, "marker": None, "expect": None, "steady": 0}
            return list(replace(self, **changes).paths(step).values())

        def unpacked() -> Contents:
            settings, name = job.repository.settings, getattr(self, "source", None)
            unpacker = Unpacker(settings, name and settings.source(name), self.members, folder, job.check)
            return Contents(
                day, unpacker if self.unpack else None, markers if self.marker else None, job.check, folder
            )

        contents: Contents = job.shared((Contents, day), unpacked)
        return contents

    @property
    def _any_marker(self) -> str:
        return (self.marker or "").replace(_ITS_FILE, "*")

    def _wanted(self, job: JobContext, values: Mapping[str, Any]) -> Wanted:
        def marker_of(name: str) -> Pattern:
            return self._fill(self.marker or "", {**values, _ITS_FILE.strip("{}"): name})

        def wait() -> None:
            log.info("waiting to see that the files stay as they are", seconds=self.steady)
            end = time.monotonic() + self.steady
            while (left := end - time.monotonic()) > 0:
                job.repository.stop.wait(min(left, 1))
                job.check()

        return Wanted(
            self._fill(self.template, values),
            self._fill(self._any_marker, values) if self.marker else None,
            marker_of if _ITS_FILE in (self.marker or "") else None,
            self.expect,
            wait if self.steady else None,
        )

    def _start(self, job: JobContext, wanted: Wanted) -> DayFiles:
        repository, parameters, pattern, marker = (
            job.repository,
            job.parameters,
            wanted.pattern,
            wanted.marker,
        )
        by_hand = files_by_hand(job.options.files, pattern, marker) if job.options.files else {}
        source, folder = self._source(job, pattern)
        job.resources.callback(source.close)
        record = FetchRecord(
            repository, job.name, parameters.key, job.execution_id, source.name, str(pattern)
        )
        if patterns.names_in(self.template):  # else the files of other instances come under the same names
            record.watch = {"marker": marker and str(marker)}
        instance = parameters.key[:12]
        if day := parameters.business_date:
            instance = f"{day}" if len(parameters.identity) == 1 else f"{day}-{instance}"
        kept = KeptFiles(repository.settings.state_folder("files") / job.name / instance / folder)
        if job.is_worker and (fetched := record.current()) and all(file.sha256 for file in fetched):
            return DayFiles(job, source, [Listed(file) for file in fetched], kept, record, pattern.folder)
        listing = list_day(source, wanted, record.earlier(), kept, by_hand)
        return job.resources.enter_context(DayFiles(job, source, listing, kept, record, pattern.folder))


def _is_the_only_reader(step: StepContext) -> bool:
    """Else the files that were given by hand may be meant for another."""
    steps = filter(None, map(chunk_step_in, step.job.definition.steps.values()))
    readers = sum(hasattr(each.input, "files") for each in steps)
    return readers == 1 and len(step.job.options.launched) == 1 and not step.partition_name


@dataclass(frozen=True)
class Fetch(Files):
    """Fetches the files that match `pattern`, once `marker` is there. Both may name parameters in braces."""

    source: str
    pattern: str

    def __post_init__(self) -> None:
        self._check_options()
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
        self._check_options()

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
