"""The shipped examples and the shipped handler, as a new workspace has them."""

import json
import shutil
from datetime import date

import pytest

from handlers.settlement import load_settlement
from tests.support.server import ROOT
from tminus.demo.files import write_day
from tminus.testing import run_handler


@pytest.fixture
def examples(office):
    shutil.copytree(ROOT / "jobs/examples", office.folder / "jobs/examples")
    return office


def path_taken(office, name):
    execution = office.run(name=name, day=None)["execution_id"]
    return [
        (step["name"], step["exit_code"])
        for step in json.loads(office.tminus("show", execution, "--json"))["steps"]
    ]


def test_import_people(examples):
    examples.run(name="import_people", day=None)
    assert '"count": 5, "event": "people in the table"' in examples.stderr
    examples.run(name="import_people", day=None, expect=3)
    people = examples.query("SELECT id, first_name, last_name FROM person")
    assert (len(people), people[0], people[4]) == (5, (1, "JILL", "DOE"), (5, "JOHN", "DOE"))


def test_export_info(examples):
    for _ in range(2):
        examples.run(name="export_info", day=None)
    lines = (examples.folder / "out/info.txt").read_text().splitlines()
    assert (len(lines), lines[:2], lines[-1]) == (5, ["HEADER", "1,ACQUIRING,CARD PAYMENTS"], "FOOTER")


def test_decision(examples):
    paths = [[name for name, _ in path_taken(examples, "decision")] for _ in range(2)]
    assert paths == [["start", "odd", "finish"], ["start", "even", "finish"]]


def test_skips(examples):
    assert path_taken(examples, "skips") == [
        ("total", "COMPLETED WITH SKIPS"),
        ("warn", "COMPLETED"),
        ("report", "COMPLETED"),
    ]
    assert examples.ask("show", name="skips", day=None)["context"] == {"total": "15.00", "skipped": 1}


def test_partitioned(examples):
    assert len(path_taken(examples, "partitioned")) == 4
    assert examples.query("SELECT source_file, count(*) FROM shop GROUP BY 1") == [
        ("east.csv", 2),
        ("north.csv", 3),
        ("west.csv", 1),
    ]


def test_the_test_kit_runs_a_handler_and_never_the_real_database(tmp_path, monkeypatch):
    monkeypatch.setenv("TMINUS_DATABASE_URL", f"sqlite:///{tmp_path / 'real.db'}")
    write_day(tmp_path, date(2026, 1, 2), 12_000)
    trial = run_handler(load_settlement, "2026-01-02", files=tmp_path, crash_after_chunk=2)
    assert (trial.status, trial.query("SELECT count(*) FROM settlement")) == ("FAILED", [(10_000,)])
    assert (trial.restart().status, trial.counts.written, trial.steps[0].commit_count) == (
        "COMPLETED",
        12_000,
        1,
    )
    assert not (tmp_path / "real.db").exists()
