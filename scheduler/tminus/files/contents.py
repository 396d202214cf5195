"""A date's files as a reader sees them: decrypted, verified and out of their archives."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Protocol

from tminus.core.errors import BadFile
from tminus.files.packing.unpack import Unpacker
from tminus.store.fetches import Fetched


class Delivered(Protocol):
    listing: list[Fetched]

    def whole(self, index: int) -> Fetched: ...

    def blame(self, name: str) -> None: ...


class Contents:
    """Unless something must be unpacked, the files still download while the first is read."""

    def __init__(
        self,
        day: Delivered,
        unpacker: Unpacker | None,
        markers: Callable[[], Sequence[Path]] | None,
        check: Callable[[], None],
        scratch: Callable[[], Path],
    ) -> None:
        self._scratch = cache(scratch)
        self._as_text: Callable[[Fetched], Fetched] = lambda file: file
        self._day, self._markers, self.check = day, markers, check
        self.listing, self.is_whole = day.listing, markers is not None
        self._is_unpacked = False
        if unpacker and unpacker.has_work([file.name for file in day.listing]):
            try:
                self.listing = unpacker.unpack([day.whole(index) for index in range(len(day.listing))])
            except BadFile as error:
                self.blame(error.file)
                raise
            self._is_unpacked = True
            self.is_whole |= len(day.listing) == 1 and len(self.listing) > 1

    def whole(self, index: int) -> Fetched:
        return self._as_text(self.listing[index] if self._is_unpacked else self._day.whole(index))

    def with_sheets_as_text(self, save: Callable[[Path, Path], None]) -> Contents:
        """A workbook keeps its name and its hash, but its path is of the text that `save` makes of it."""

        @cache
        def as_text(file: Fetched) -> Fetched:
            if not file.name.lower().endswith(".xlsx"):
                return file
            path = Path(file.path or "")
            save(path, text := Path(mkdtemp(dir=self._scratch()), path.name))
            return replace(file, path=str(text))

        (other := copy(self))._as_text = as_text
        return other

    def blame(self, name: str) -> None:
        """A member is known by its own name too."""
        members = (file.name for file in self.listing if file.name.endswith(f"/{name}"))
        self._day.blame(next(members, name).partition("/")[0])

    def markers(self) -> Sequence[Path]:
        return self._markers() if self._markers else ()

    def as_sent(self) -> list[Path]:
        return [Path(self._day.whole(index).path or "") for index in range(len(self._day.listing))]
