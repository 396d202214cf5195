"""Every case of tests/samples/expected.json, through `preview` and through a real load."""

import hashlib
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from jobs.examples.bank_pipe import bank_pipe
from jobs.examples.german_bank import german_bank
from tests.support.server import ROOT
from tminus import ChunkStep, Fetch, Job, MultiFileReader, TableWriter
from tminus.core.settings import Settings
from tminus.operations.previewing import Recipe, preview
from tminus.presets import PRESETS
from tminus.testing import run_job

SAMPLES = ROOT / "tests/samples"
CASES = json.loads((SAMPLES / "expected.json").read_text())
EXAMPLES = {"cn_bank_pipe": bank_pipe, "german_bank_csv": german_bank}
WORDS = {
    "truncated": "cut short",
    "count_mismatch": "the count of",
    "sum_mismatch": "the sum of",
    "duplicate_key": "with other values",
    "mangled_id": "lost digits in a spreadsheet",
    "field_count": "has 26 values",
    "marker_missing": "the marker",
}


def job_for(name):
    kind = CASES[name]["format"]
    if kind in EXAMPLES:
        return EXAMPLES[kind]
    reader = MultiFileReader(Fetch("bank", name), PRESETS[kind])
    return Job(
        kind, ChunkStep("load", reader=reader, writer=TableWriter(PRESETS[kind].table(kind)), chunk_size=5)
    )


def day_of(name):
    return date(2026, 3, next((day for day in range(10, 16) if f"03{day}" in name.replace("-", "")), 10))


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("is_dated", [False, True])
def test_preview(name, is_dated):
    case, reader = CASES[name], job_for(name).step("load").input
    assert hashlib.sha256((SAMPLES / name).read_bytes()).hexdigest() == case["sha256"]
    parameters = {"date": day_of(name)} if is_dated else {}
    found = preview([SAMPLES / name], Recipe(reader.layout, reader.files), Settings(), parameters, 100)
    assert (found.outcome, found.rows) == (case["outcome"], case["row_count"]), found.reason
    if reason := case.get("reason"):
        assert WORDS[reason] in found.reason
        assert "line" not in case or f":{case['line']}: " in found.reason
        assert (
            "declared" not in case or f"stated as {case['declared']}, but {case['found']} was" in found.reason
        )
        assert (
            "lines" not in case
            or f":{case['lines'][1]}: the key {case['key']} stands in line 5" in found.reason
        )
    for column, total in case["column_sums"].items():
        assert found.sums[column] == Decimal(total)
    for cell in case.get("cells", ()) if found.records else ():
        if not reader.layout.named[cell["column"]].sensitive:
            assert found.records[cell["row"] - 1][cell["column"]] == cell["value"]
    if found.records:
        check_amounts_and_ends(case, found, reader.layout)


def check_amounts_and_ends(case, found, layout):
    # WeChat's refunds stand in a column of their own, and our amount takes them off.
    refunds = Decimal(case["column_sums"].get("退款金额", 0))
    amount = "amount" if "amount" in layout.named else case["amount_column"]
    assert found.sums[amount] == Decimal(case["amount_sum"]) - refunds
    if amount == "amount":
        assert found.by_currency == {
            key: Decimal(total) - refunds for key, total in case["amount_sum_by_currency"].items()
        }
    for end, record in (("first", found.records[0]), ("last", found.records[-1])):
        assert (record.get(case["key_column"]), record[amount]) == (case[end]["key"], case[end]["amount"])
        moment, expected = (
            record[case["time_column"].partition(" (")[0]],
            datetime.fromisoformat(case[end]["time"]),
        )
        assert moment.isoformat() in (expected.astimezone(UTC) if expected.tzinfo else expected).isoformat()


def load(name, **setting):
    files = {each.name: each.read_bytes() for each in SAMPLES.glob(f"{name}*")}
    return run_job(job_for(name), day_of(name), files=files, **setting)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["outcome"] != "load"])
def test_nothing_is_loaded(name):
    trial, status = load(name), {"empty": "COMPLETED", "reject": "FAILED", "wait": "WAITING"}
    assert (trial.status, trial.counts.read) == (status[CASES[name]["outcome"]], 0)


def test_a_load_that_crashes_resumes_and_can_be_reloaded(database_url):
    loads = [name for name in CASES if CASES[name]["outcome"] == "load"]
    for name in (
        loads if database_url.startswith("sqlite") else {CASES[n]["format"]: n for n in loads}.values()
    ):
        case, job = CASES[name], job_for(name)
        trial = load(name, database_url=database_url, parameters={"chunk_size": 5}, crash_after_chunk=1)
        assert trial.restart().status == "COMPLETED", trial.message
        query = f"SELECT * FROM {job.name} WHERE business_date = :day"
        rows = sorted(trial.query(query, day=str(day_of(name))), key=repr)
        assert len(rows) == trial.counts.written == case["row_count"]
        assert all(any(cell["value"] in row for row in rows) for cell in case.get("cells", ()))
    assert trial.restart(reload=True).status == "COMPLETED", trial.message
    assert sorted(trial.query(query, day=str(day_of(name))), key=repr) == rows
