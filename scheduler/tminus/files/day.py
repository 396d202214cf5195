"""An instance's files while it runs: they download in the background, in the order that they are read."""

import contextvars
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Self

from tminus.batch.context import JobContext
from tminus.core.errors import LeaseLost, Outage, Stopped, TminusError
from tminus.core.logs import log
from tminus.files.kept import KeptFiles
from tminus.files.listing import Listed
from tminus.files.sources.base import Changed, Source
from tminus.store.fetches import Fetched, FetchRecord

_PIECE_BYTES = 2 << 20
_LOOK_SECONDS = 0.1
_NOTE_SECONDS = 0.5  # a transaction for each small file would take longer than its load


class DayFiles:
    def __init__(
        self,
        context: JobContext,
        source: Source,
        listing: list[Listed],
        kept: KeptFiles,
        record: FetchRecord,
        folder: str,
    ) -> None:
        self._folder = folder
        self.listing = [listed.file for listed in listing]
        self._context, self._source, self._kept, self._record = context, source, kept, record
        self._listed = listing
        # A correction may have the size and time of the file that it corrects.
        self._trusted_since = record.reload_began().timestamp() if context.options.reload else 0
        self._downloader = ThreadPoolExecutor(1, "fetch")
        self._downloads: list[Future[Fetched]] = []
        self._unnoted: dict[int, Fetched] = {}
        self._note_by = 0.0

    def __enter__(self) -> Self:
        self._record.note_listing(self.listing)
        for index in range(len(self.listing)):
            self._downloads.append(
                self._downloader.submit(contextvars.copy_context().run, self._fetch, index)
            )
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if error is None:
                self.whole(-1)
            elif isinstance(error, Exception) and not isinstance(error, LeaseLost | Outage):
                # The source may not offer them again, so keep the rest too.
                with suppress(Exception, Stopped):
                    self.whole(-1)
        finally:
            self._downloader.shutdown(wait=False, cancel_futures=True)
            self._source.close()
            self._downloader.shutdown()
            with suppress(TminusError, Stopped, OSError):
                self._kept.sync()
                if not isinstance(error, LeaseLost | Outage):
                    self._note()

    def whole(self, index: int) -> Fetched:
        """Wait for a file's download."""
        if not self.listing:
            return Fetched("", 0, None)
        if not self._downloads:  # another process has made them
            self.listing[index] = self._own_copy(self.listing[index])
            return self.listing[index]
        while wait([self._downloads[index]], _LOOK_SECONDS).not_done:
            self._context.check()
        return self._downloads[index].result()

    def blame(self, name: str) -> None:
        """This file cannot be loaded: if the source withdraws it, its kept copy must not stand in."""
        for index, file in enumerate(self.listing):
            if file.name == name:
                self._record.note_faulty(index)

    def _own_copy(self, file: Fetched) -> Fetched:
        """On another machine it is fetched again, and must be the very same."""
        if copy := self._kept.with_content_of(file):
            return copy
        entry = next((each for each in self._source.list(self._folder) if each.name == file.name), None)
        if not entry or (copy := self._download(Listed(file, entry))).sha256 != file.sha256:
            raise TminusError(
                f"{file.name} has changed or gone at {self._source.address} since this run fetched it, so "
                "another worker cannot load it; run the date again, or give its handler a queue of its own"
            )
        return copy

    def _fetch(self, index: int) -> Fetched:
        if index:
            self._downloads[index - 1].result()
        file = self._unnoted[index] = self._keep(self._listed[index])
        # A copy that a crash leaves unnoted is found again by its stamp, which one given by hand lacks.
        if index == len(self._listed) - 1 or file.by_hand or time.monotonic() > self._note_by:
            self._note()
        return file

    def _note(self) -> None:
        self._kept.sync()
        self._record.note_kept(self._unnoted)
        self._unnoted, self._note_by = {}, time.monotonic() + _NOTE_SECONDS

    def _keep(self, listed: Listed) -> Fetched:
        if listed.local:
            return self._kept.keep(listed.file, _pieces(listed.local))
        if listed.entry:
            return self._kept.find(listed.file, self._trusted_since) or self._download(listed)
        return listed.file

    def _download(self, listed: Listed) -> Fetched:
        assert listed.entry
        seconds, fraction = divmod(listed.entry.mtime_ns, 10**9)
        if not fraction and 0 <= (age := time.time() - seconds) < 1:
            time.sleep(1 - age)  # the source tells whole seconds, and would hide a change within this one
        try:
            file = self._kept.keep(listed.file, self._source.read(listed.entry))
        except TminusError as error:
            # Some banks allow one download only.
            if isinstance(error, Changed | Outage) or not (copy := self._kept.find(listed.file)):
                raise
            log.warning("using the kept copy", file=copy.name, reason=error)
            return copy
        log.info("fetched", file=file.name, size=file.size, sha256=file.sha256)
        return file


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            yield piece
