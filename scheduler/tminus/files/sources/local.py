"""A folder on this machine."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tminus.files.sources.base import MISSING, PIECE_BYTES, Entry, Source, bounded, shown_name


class LocalSource(Source):
    def __init__(self, name: str, folder: Path) -> None:
        super().__init__(name, f"file://{shown_name(bytes(folder.absolute()))}")
        self._folder = folder

    def _entries(self, folder: str) -> list[Entry]:
        with os.scandir(bytes(self._folder / folder)) as listing:
            return [
                Entry(shown_name(found.name), status.st_size, status.st_mtime_ns, found.path)
                for found in bounded(listing)
                if (status := _file_status(found))
            ]

    def _has_folder(self) -> bool:
        return self._folder.is_dir()

    def _pieces(self, entry: Entry) -> Iterator[bytes]:
        path = Path(os.fsdecode(entry.path))
        self._check_file(entry, path)
        left = entry.size
        with path.open("rb", buffering=0) as file:
            while left and (piece := file.read(min(left, PIECE_BYTES))):
                left -= len(piece)
                yield piece
        if left:
            raise self._changed(entry)
        self._check_file(entry, path)

    def _put(self, file: Path, path: str) -> None:
        (self._folder / path).parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as content, (self._folder / path).open("wb") as copy:
            shutil.copyfileobj(content, copy)
            copy.flush()
            os.fsync(copy.fileno())

    def _rename(self, old: str, new: str) -> None:
        with suppress(FileNotFoundError):
            (self._folder / old).replace(self._folder / new)

    def _check_file(self, entry: Entry, path: Path) -> None:
        status = path.stat()
        self._check_same(entry, status.st_size, status.st_mtime_ns)


def _file_status(found: os.DirEntry[bytes]) -> os.stat_result | None:
    try:
        status = found.stat()
    except PermissionError:
        # A link that we may not follow could be one of the day's files: list it, so that reading it fails.
        return found.stat(follow_symlinks=False)
    except OSError as error:
        if isinstance(error, MISSING) or error.errno == errno.ELOOP:
            return None
        raise
    return status if stat.S_ISREG(status.st_mode) else None
