"""Download: files that the user's own function brings, as from a provider that offers HTTPS only."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from tminus.batch.context import JobContext
from tminus.core.errors import NotYet, TminusError, UsageError, describe
from tminus.core.settings import SourceSettings
from tminus.files.fetch import Files
from tminus.files.packing.scratch import scratch_folder
from tminus.files.pattern import Pattern
from tminus.files.sources.base import Entry, Source
from tminus.files.sources.local import LocalSource
from tminus.store.seats import seat_at

Content = bytes | IO[bytes] | Iterable[bytes]


@dataclass(frozen=True)
class Download(Files):
    """`function` takes the source's settings and the job's parameters, and gives contents by file name."""

    source: str
    function: Callable[[SourceSettings, Mapping[str, Any]], Mapping[str, Content]]

    def __post_init__(self) -> None:
        if not callable(self.function) or self.marker or self.steady:
            raise UsageError("Download takes a source's name and a function, which raises NotYet to wait")

    @property
    def template(self) -> str:
        return "*"

    def _fill(self, template: str, values: Mapping[str, Any]) -> Pattern:
        return Pattern("", "*")

    def _source(self, job: JobContext, pattern: Pattern) -> tuple[Source, str]:
        job.resources.enter_context(seat_at(job.repository, self.source, job.check))
        folder = job.resources.enter_context(scratch_folder(job.repository.settings.state_folder("scratch")))
        settings = job.repository.settings.source(self.source)
        return _Downloaded(self.source, folder, lambda: self.function(settings, job.parameters)), self.source


class _Downloaded(LocalSource):
    def __init__(self, name: str, folder: Path, download: Callable[[], Mapping[str, Content]]) -> None:
        super().__init__(name, folder)
        self.address, self._download = f"the source {name!r}", download

    def _entries(self, folder: str) -> list[Entry]:
        _downloaded = self._not_yet
        return super()._entries(folder)

    def refuse_nothing(self, pattern: object) -> None:
        """If the function gave no file and did not ask to wait, the day is empty."""
        if self._not_yet:
            raise self._not_yet

    @cached_property
    def _not_yet(self) -> NotYet | None:
        """Kept copies may serve, so it is not raised at once."""
        try:
            if not isinstance(contents := self._download(), Mapping):
                raise UsageError('the function of a Download returns a dict, as in {"bill.csv": content}')
            for name, content in contents.items():
                self._save(name, content)
        except NotYet as not_yet:
            return not_yet
        except OSError as error:
            raise TminusError(f"cannot download from {self.address}: {describe(error)}") from None
        return None

    def _save(self, name: str, content: Any) -> None:
        if Path(name).name != name or name.startswith(".") or not name.isprintable() or not name:
            raise UsageError(f"a Download gives plain file names, found {name!r}")
        with (path := self._folder / name).open("w+b") as file:
            if hasattr(content, "read"):
                shutil.copyfileobj(content, file)
            else:
                file.writelines([content] if isinstance(content, bytes) else content)
            if getattr(content, "length", None):  # http.client does not raise when it is read in pieces
                raise TminusError(f"the download of {name} from {self.address} was cut short")
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").digest()
        os.utime(path, ns=(0, int.from_bytes(digest[:7])))  # so that equal content has an equal stamp
