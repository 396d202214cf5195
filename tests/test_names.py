"""What users import."""

import re
import subprocess
import sys
from importlib import import_module

import tminus
from tests.as_a_user import backfill
from tests.support.server import ROOT
from tests.support.workspace import copy_shipped_plugins, environment


def test_the_typed_example_works(tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/20260102.csv").write_text("id,amount\n007,1.50\n008,0\n")
    assert list(backfill(tmp_path, ["2026-01-02", "2026-01-03"])) == [2, 0]  # by its two steps
    assert (tmp_path / "out.csv").read_text() == "id,amount\n007,1.50\n"


def test_the_manual_lists_each_public_name_under_its_module():
    rows = re.findall(
        r"^\| `(tminus[.\w]*)` \| (.*) \|$", (ROOT / "docs/python.md").read_text(), re.MULTILINE
    )
    assert len(rows) == 8
    for module, names in rows:
        assert set(re.findall(r"`(\w+)`", names)) == set(import_module(module).__all__)
        assert all(getattr(import_module(module), name) is not None for name in import_module(module).__all__)
    assert len(tminus.__all__) < 15


def test_status_does_without_the_libraries_of_a_load(tmp_path):
    copy_shipped_plugins(tmp_path)
    command = [sys.executable, "-X", "importtime", "-m", "tminus", "status"]
    done = subprocess.run(
        command, cwd=tmp_path, env=environment(), capture_output=True, text=True, check=True
    )
    assert "sqlalchemy" in done.stderr
    assert not re.search("pyarrow|structlog|paramiko|fastapi", done.stderr)
