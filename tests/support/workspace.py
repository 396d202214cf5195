"""Running the shipped job outside the checkout."""

import os
import shutil
import sys
from pathlib import Path

from tests.support.server import ROOT

TMINUS = Path(sys.executable).with_name("tminus")


def copy_shipped_plugins(folder):
    for name in ("jobs", "handlers"):
        shutil.copytree(ROOT / name, folder / name)


def environment(**settings):
    """Our own environment, with `settings` as its only tminus settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("TMINUS_")} | settings
