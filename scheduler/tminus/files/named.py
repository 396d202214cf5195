"""Files on this machine, opened outside any execution."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tminus.core.errors import BadFile, UsageError
from tminus.core.settings import Settings
from tminus.files.contents import Contents
from tminus.files.packing.unpack import Unpacker
from tminus.store.fetches import Fetched


class _Named:
    def __init__(self, paths: Sequence[Path], known: Mapping[Path, str]) -> None:
        self.listing = []
        for path in sorted(paths, key=lambda path: path.name):
            if not path.is_file():
                raise UsageError(f"there is no file {path}")
            digest = known.get(path) or _digest(path)
            self.listing.append(Fetched(path.name, path.stat().st_size, None, digest, str(path)))

    def whole(self, index: int) -> Fetched:
        return self.listing[index]

    def blame(self, name: str) -> None:
        """Nothing is recorded."""


@contextmanager
def opened(
    paths: Sequence[Path],
    settings: Settings,
    source: str | None = None,
    members: str = "*",
    markers: Sequence[Path] | None = None,
    digests: Mapping[Path, str] | None = None,
) -> Iterator[Contents]:
    """The `source` has the passwords and keys."""
    with ExitStack() as stack:

        def folder() -> Path:
            return Path(stack.enter_context(TemporaryDirectory(prefix="tminus-")))

        unpacker = Unpacker(
            settings, settings.source(source) if source else None, members, folder, lambda: None
        )
        contents = Contents(
            _Named(paths, digests or {}),
            unpacker,
            None if markers is None else lambda: markers,
            lambda: None,
            folder,
        )
        for file in (file for file in contents.listing if not file.size):
            raise BadFile(file.name, "has zero bytes; a day without rows has a header or an empty line")
        yield contents


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
