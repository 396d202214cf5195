"""Where plugins are, and whether any has changed. This imports none of them."""

import hashlib
import os
import site
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import entry_points, version
from pathlib import Path

FOLDERS = ("jobs", "handlers")
ENTRY_POINTS = "tminus.plugins"


def plugin_files(folder: Path) -> list[Path]:
    return [Path(path) for name in FOLDERS for path in sorted(_files(folder / name)) if path.endswith(".py")]


def plugin_modules(folder: Path) -> dict[str, Path | str]:
    """With the place that a message should name."""
    own = {
        ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): path
        for path in plugin_files(folder)
    }
    return own | {entry.module: entry.module for entry in entry_points(group=ENTRY_POINTS)}


def fingerprint(folder: Path) -> int:
    """Of the settings, the installed packages and every file under the two folders: one may list accounts."""
    paths = [path for name in FOLDERS for path in _files(folder / name)]
    paths += map(str, folder.glob("*.py"))  # plugins can import these
    stamps = set()
    for path in (*paths, f"{folder}/tminus.toml", *site.getsitepackages()):
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116 (this runs all day, on every file)
            stamps.add((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return hash(frozenset(stamps))


def code_digest(folder: Path) -> str:
    """The same on every machine that has the same plugins and the same release."""
    digest = hashlib.sha256(version("tminus").encode())
    for path in (*plugin_files(folder), *sorted(folder.glob("*.py"))):
        with suppress(OSError):
            digest.update(os.fsencode(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def _files(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from (f"{parent}/{name}" for name in names if not name.startswith("."))
