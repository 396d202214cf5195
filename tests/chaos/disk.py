"""A disk that can really be full: a tmpfs, which only this process and its children see."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager

from tests.support.databases import DatabaseServer


class Disk:
    def __init__(self, folder):
        self._folder = folder

    @contextmanager
    def full(self, but_for):
        _mount("-o", f"remount,size={shutil.disk_usage(self._folder).used + but_for}", self._folder)
        try:
            yield
        finally:
            _mount("-o", "remount,size=50%", self._folder)

    @property
    def has_room(self):
        return shutil.disk_usage(self._folder).free > 0


@contextmanager
def own_disk():
    """Servers and workspaces then lie on it. It takes root, and gives None without."""
    try:
        os.unshare(os.CLONE_NEWNS)
    except PermissionError:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix="tminus-disk-") as folder:
        _mount("--make-rprivate", "/")
        _mount("-t", "tmpfs", "tmpfs", folder)
        tempfile.tempdir = DatabaseServer.place = folder
        try:
            yield Disk(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)


def _mount(*arguments):
    subprocess.run(["mount", *arguments], check=True)
