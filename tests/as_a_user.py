"""The public names, as a user's workspace has them. mypy checks this file, and test_names.py runs it."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from tminus import (
    ChunkStep,
    Delimited,
    Fetch,
    Job,
    JobParameters,
    Launcher,
    MultiFileReader,
    Run,
    T,
    TableWriter,
    Tasklet,
    handler,
    log,
)
from tminus.errors import BadItem, NotYet
from tminus.layouts import Layout, Money, Text
from tminus.parameters import BUSINESS_DATE, Parameter
from tminus.readers import QueryReader
from tminus.scheduling import Calendar
from tminus.steps import NEXT, Fail, JobResult, Retry, StepContext
from tminus.writers import FileWriter


@dataclass
class Payment:
    id: str
    amount: Decimal


def checked(payment: Payment) -> Payment | None:
    if payment.amount < 0:
        raise BadItem("is negative")
    return payment if payment.amount else None


def report(step: StepContext) -> None:
    log.info("loaded", rows=step.job.query("SELECT count(*) FROM payment")[0][0])


layout = Layout([Text("id"), Money("amount")], key=["id"])
load = ChunkStep(
    "load",
    reader=MultiFileReader(Fetch("bank", "{date:%Y%m%d}.csv"), Delimited()),
    processor=checked,
    writer=TableWriter(layout.table("payment")),
    retry=Retry(ConnectionError),
)
export = ChunkStep(
    "export",
    reader=QueryReader("SELECT id, amount FROM payment WHERE business_date = :date ORDER BY id"),
    writer=FileWriter("out.csv"),
)
payments = Job(
    "payments",
    load.on({"FAILED": Fail(), "*": NEXT}),
    export,
    Tasklet("report", report),
    parameters=[BUSINESS_DATE, Parameter("note", str, "", identifying=False)],
)


@handler("payments", cron="0 30 2 * * ?", zone="UTC", business_date=T - 1, calendar=Calendar("DE"))
def nightly(run: Run) -> None:
    result: JobResult = run.launch(payments, JobParameters(date=run.business_date))
    run.log.info("done", written=result.counts.written)


def backfill(folder: Path, dates: list[str]) -> Iterator[int]:
    with Launcher(folder, sources={"bank": {"url": "file:inbox"}}) as launcher:
        for day in dates:
            try:
                yield launcher.run(payments, {"date": day}).counts.written
            except NotYet:
                yield 0
