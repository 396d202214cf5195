"""Rounds for the jobs of plugin.py, on PostgreSQL."""

import csv
import shutil
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import openpyxl

from tests.bench import native
from tests.bench.stopwatch import BenchError
from tests.support.sql import query


@contextmanager
def _site(bench):
    with bench.site() as site:
        shutil.copyfile(Path(__file__).with_name("plugin.py"), site.folder / "jobs/plugin.py")
        yield site


def _copy(bench):
    with bench.site() as site:
        return native.load(site, bench.day())


def _run_and_count(site, day, job):
    timing = site.run(day, job=job)
    if (counts := site.counts(day, job)) != day.counts:
        raise BenchError(f"the counts are {counts}, not {day.counts}")
    return timing


def load(job, bench):
    baseline = _copy(bench)
    with _site(bench) as site:
        return site.load(bench.day(), job=job), baseline


def call(job, bench):
    with _site(bench) as site:
        return _run_and_count(site, bench.day(), job), _copy(bench)


def update(job, bench):
    """Every row has changed."""
    with _site(bench) as site:
        baseline = native.load(site, bench.day())
        query(site.url, "UPDATE settlement SET amount = amount + 1")
        return site.load(bench.day(), job=job), baseline


def export(job, bench):
    with _site(bench) as site:
        native.load(site, bench.day())
        baseline = native.export(site, bench.day())
        return _run_and_count(site, bench.day(), job), baseline


def read_back(job, bench):
    """What the writer of the same layout wrote, so the table's sum checks both."""
    with _site(bench) as site:
        baseline = native.load(site, day := bench.day())
        if job == "read-xlsx":
            _write_xlsx(day, site.folder / "in.xlsx")
        else:
            site.run(day, job=job.replace("read", "write"))
        query(site.url, "TRUNCATE settlement")
        site.server.execute("CHECKPOINT")
        return site.load(day, job=job), baseline


def _write_xlsx(day, path):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    sheet.append(day.columns.split(","))
    for file in day.files:
        with file.open(encoding="utf-8", newline="") as lines:
            for row in csv.DictReader(lines):
                typed = {"txn_time": datetime.fromisoformat(row["txn_time"]), "amount": float(row["amount"])}
                sheet.append(list((row | typed).values()))
    book.save(path)
