"""The raw files, kept as they came: FOLDER/<size>-<time>-<SHA-256>/<name>."""

import hashlib
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tminus.files import disk
from tminus.store.fetches import Fetched

_STALE_PART_SECONDS = 600
# To sync such a file by itself takes longer than to load it, so they are synced together. A power cut may
# come first, so such a copy is trusted only by its hash.
_SMALL_BYTES = 256 << 10


class KeptFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unsynced: list[Path] = []
        self._by_stamp: dict[str, list[Path]] = defaultdict(list)
        for path in folder.glob("*"):
            if path.suffix != ".part":
                self._by_stamp[path.name.rpartition("-")[0]].append(path)
                continue
            with suppress(FileNotFoundError):  # left by a crash
                if time.time() - path.stat().st_mtime > _STALE_PART_SECONDS:
                    path.unlink()

    def find(self, file: Fetched, since: float = 0) -> Fetched | None:
        """The latest copy that was fetched when the source showed this size and time."""
        copies = [folder / file.name for folder in self._by_stamp.get(file.stamp or "", [])]
        whole = [path for path in copies if is_whole(path, file.size) and path.stat().st_mtime >= since]
        return _at(file, max(whole, key=lambda path: path.stat().st_mtime_ns)) if whole else None

    def with_content_of(self, file: Fetched) -> Fetched | None:
        path = self._folder / Path(file.path or "").parent.name / file.name
        return _at(file, path) if is_whole(path, file.size) else None

    def keep(self, file: Fetched, content: Iterable[bytes]) -> Fetched:
        """The file gets its name only when it is whole. Unless it is small, it is then on disk too."""
        if not (is_small := file.size <= _SMALL_BYTES):
            self.sync()
        self._folder.mkdir(parents=True, exist_ok=True)
        part, digest = self._folder / f"{uuid.uuid4().hex}.part", hashlib.sha256()
        try:
            with part.open("wb") as output:
                for piece in content:
                    digest.update(piece)
                    output.write(piece)
            path = (
                self._folder / f"{'by-hand' if file.by_hand else file.stamp}-{digest.hexdigest()}" / file.name
            )
            if not (can_wait := is_small and not path.exists()):
                disk.sync(part)
            path.parent.mkdir(exist_ok=True)
            part.replace(path)
            if can_wait:
                self._unsynced.append(path)
        except OSError as error:
            error.filename = error.filename or str(self._folder)
            raise
        finally:
            part.unlink(missing_ok=True)
        return _at(file, path)

    def sync(self) -> None:
        paths, self._unsynced = self._unsynced, []
        for path in paths:
            disk.sync(path)


def is_whole(path: Path, size: int) -> bool:
    if not (path.is_file() and path.stat().st_size == size):
        return False
    return size > _SMALL_BYTES or path.parent.name.endswith(hashlib.sha256(path.read_bytes()).hexdigest())


def _at(file: Fetched, path: Path) -> Fetched:
    return replace(file, path=str(path), sha256=path.parent.name.rpartition("-")[2])
