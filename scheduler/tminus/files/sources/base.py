"""What every source provides, and the errors that they share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tminus.core.errors import NotYet, Stopped, TminusError, UsageError

PIECE_BYTES = 1 << 20
MOST_ENTRIES = 1_000_000
MISSING = (FileNotFoundError, NotADirectoryError)


@dataclass(frozen=True)
class Entry:
    """A file as it was listed."""

    name: str
    size: int
    mtime_ns: int
    path: bytes  # only its source can make sense of this

    @property
    def stamp(self) -> str:
        return f"{self.size}-{self.mtime_ns}"


class Changed(TminusError):
    """A file is gone, or is no longer the one that was listed."""


class Source(ABC):
    """Serves one thread at a time, but any thread may close it."""

    def __init__(self, name: str, address: str) -> None:
        self.name = name
        self.address = address  # the URL without its password
        self._closed = False

    @abstractmethod
    def _entries(self, folder: str) -> list[Entry]:
        """Raises OSError as a local folder would."""

    @abstractmethod
    def _has_folder(self) -> bool:
        """Does the URL's own folder exist?"""

    @abstractmethod
    def _pieces(self, entry: Entry) -> Iterator[bytes]:
        """Raises OSError as a local file would."""

    @abstractmethod
    def _put(self, file: Path, path: str) -> None:
        """Makes the folders that it lacks."""

    @abstractmethod
    def _rename(self, old: str, new: str) -> None: ...

    def put(self, file: Path, path: str) -> None:
        """Copy a file to a path below the URL's folder."""
        with self._writing(path):
            self._put(file, path)

    def rename(self, old: str, new: str) -> None:
        """Replaces `new`. If `old` is gone, that has happened already."""
        with self._writing(new):
            self._rename(old, new)

    @contextmanager
    def _writing(self, path: str) -> Iterator[None]:
        self._check_open()
        try:
            yield
        except OSError as error:
            raise TminusError(f"cannot write {path} at {self.address}: {_reason(error, 'write')}") from None

    def list(self, folder: str) -> list[Entry]:
        """The regular files of a folder below the URL's, by name. A missing sub-folder has none."""
        self._check_open()
        try:
            try:
                return sorted(self._entries(folder), key=lambda entry: entry.name)
            except MISSING:
                if folder and self._has_folder():
                    return []
        except OSError as error:
            where = f"{self.address.rstrip('/')}/{folder}" if folder else self.address
            raise TminusError(f"cannot list {where}: {_reason(error)}") from None
        raise UsageError(
            f"the folder {self.address} does not exist; check the URL of the source {self.name!r}"
        )

    def refuse_nothing(self, pattern: object) -> None:
        """No file is there, and none has been."""
        raise NotYet(f"no file matches {pattern} at {self.address} yet")

    def read(self, entry: Entry) -> Iterator[bytes]:
        """The whole content, in order. It can be trusted only once the iterator has ended."""
        self._check_open()
        try:
            for piece in self._pieces(entry):
                yield piece
                self._check_open()
        except MISSING:
            raise self._changed(entry, "was removed") from None
        except OSError as error:
            raise TminusError(f"cannot read {entry.name} at {self.address}: {_reason(error)}") from None

    def close(self) -> None:
        """Cuts a blocked call short. That call and all later ones raise Stopped."""
        self._closed = True

    def _check_open(self) -> None:
        if self._closed:
            raise Stopped(f"stopped while fetching from {self.address}")

    def _check_same(self, entry: Entry, size: int, mtime_ns: int) -> None:
        if (size, mtime_ns) != (entry.size, entry.mtime_ns):
            raise self._changed(entry)

    def _changed(self, entry: Entry, how: str = "changed") -> Changed:
        return Changed(f"{entry.name} at {self.address} {how} while it was being fetched")


def bounded[Item](listing: Iterable[Item]) -> Iterator[Item]:
    """A runaway listing must not use up the memory."""
    items = iter(listing)
    yield from islice(items, MOST_ENTRIES)
    for _ in items:
        raise OSError(f"it has more than {MOST_ENTRIES:,} entries; move old files away")


def shown_name(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


def _reason(error: OSError, access: str = "read") -> str:
    if isinstance(error, PermissionError):
        return f"permission denied; ask its owner for {access} access"
    return error.strerror or str(error)
