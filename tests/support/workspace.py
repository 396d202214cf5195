"""Running the shipped job outside the checkout."""

import os
import shutil
import sys
import time
from pathlib import Path

from tests.support.server import ROOT

TMINUS = Path(sys.executable).with_name("tminus")


def copy_shipped_plugins(folder):
    for name in ("jobs", "handlers"):
        shutil.copytree(ROOT / name, folder / name)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.02)
    return found


def environment(**settings):
    """Our own environment, with `settings` as its only tminus settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TMINUS_")} | settings
