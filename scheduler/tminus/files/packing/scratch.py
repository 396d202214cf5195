"""Folders for unpacked files. They may hold decrypted data, so one that a crash has left is removed too."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    with _locked(parent, fcntl.LOCK_EX):  # or a new folder would look abandoned
        for other in parent.iterdir():
            with suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(other)
        folder = Path(mkdtemp(dir=parent))
        fcntl.flock(holding := os.open(folder, os.O_RDONLY), fcntl.LOCK_EX)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(holding)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
