"""Tasklets and a decider: runs with an odd number take one way, and the others another."""

from tminus import Job, Tasklet, log
from tminus.parameters import RUN_ID
from tminus.steps import Decider, JobContext, StepContext


def note_number(step: StepContext) -> None:
    step.job.context["number"] = step.parameters["run_id"]


def parity(job: JobContext) -> str:
    return "ODD" if job.context["number"] % 2 else "EVEN"


def say_hello(step: StepContext) -> None:
    log.info(f"this is the step {step.name}")


decision = Job(
    "decision",
    Tasklet("start", note_number),
    Decider("parity", parity).on({"ODD": Tasklet("odd", say_hello), "EVEN": Tasklet("even", say_hello)}),
    Tasklet("finish", say_hello),
    parameters=[RUN_ID],
)
