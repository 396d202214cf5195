"""A listener gives a step an exit code of its own, and a route acts on it."""

from decimal import Decimal, InvalidOperation

from tminus import ChunkStep, Job, Tasklet, log
from tminus.parameters import RUN_ID
from tminus.steps import NEXT, Fail, StepContext


def add_up(amounts: list[Decimal], step: StepContext) -> None:
    step.job.context["total"] = step.job.context.get("total", 0) + sum(amounts)


def after_step(step: StepContext) -> str | None:
    step.job.context["skipped"] = step.counts.rejected
    return "COMPLETED WITH SKIPS" if step.counts.rejected else None


def warn(step: StepContext) -> None:
    log.warning("some amounts were set aside", count=step.job.context["skipped"])


def report(step: StepContext) -> None:
    log.info("added up", total=step.job.context["total"])


total = ChunkStep(
    "total",
    reader=["10.50", "4.25", "n/a", "0.25"],
    processor=Decimal,
    writer=add_up,
    skip=[InvalidOperation],
    skip_limit=2,
    listeners=[after_step],
)

skips = Job(
    "skips",
    total.on({"COMPLETED WITH SKIPS": Tasklet("warn", warn), "COMPLETED": NEXT, "*": Fail()}),
    Tasklet("report", report),
    parameters=[RUN_ID],
)
