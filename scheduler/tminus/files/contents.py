"""A date's files as a reader sees them: decrypted, verified and out of their archives."""

from collections.abc import Callable, Sequence
from pathlib import Path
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
    ) -> None:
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
        return self.listing[index] if self._is_unpacked else self._day.whole(index)

    def blame(self, name: str) -> None:
        """A member is known by its own name too."""
        members = (file.name for file in self.listing if file.name.endswith(f"/{name}"))
        self._day.blame(next(members, name).partition("/")[0])

    def markers(self) -> Sequence[Path]:
        return self._markers() if self._markers else ()

    def as_sent(self) -> list[Path]:
        return [Path(self._day.whole(index).path or "") for index in range(len(self._day.listing))]
