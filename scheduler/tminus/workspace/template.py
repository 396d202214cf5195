"""Makes a workspace from the shipped jobs and handlers."""

import shutil
from pathlib import Path

from tminus.core.errors import UsageError

_PARTS = ("jobs", "handlers", "tminus.toml")


def copy_template(folder: Path) -> None:
    packaged = Path(__file__).with_name("shipped")
    shipped = packaged if packaged.is_dir() else Path(__file__).parents[3]  # a checkout, installed in place
    if taken := [part for part in _PARTS if (folder / part).exists()]:
        raise UsageError(f"{folder} already has {', '.join(taken)}; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    for part in _PARTS:
        if (shipped / part).is_dir():
            shutil.copytree(shipped / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copyfile(shipped / part, folder / part)
    if not (ignored := folder / ".gitignore").exists():
        ignored.write_text(".tminus/\ninbox/\nreports/\n__pycache__/\n")
