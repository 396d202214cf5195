"""Further kinds of step, flows, and what a step's own code works with."""

lazy from tminus.batch.code.faults import Retry
lazy from tminus.batch.code.processors import PerBatch
lazy from tminus.batch.context import JobContext, StepContext
lazy from tminus.batch.flows.flow import Decider, Flow, Split
lazy from tminus.batch.flows.routes import NEXT, End, Fail, StopAndRestart
lazy from tminus.batch.launcher import JobResult
lazy from tminus.batch.listeners import Listener
lazy from tminus.batch.steps import AGAIN, JobStep, PartitionedStep
lazy from tminus.core.accounting import Counts, Reject
lazy from tminus.files.reader import ByFile
lazy from tminus.reconcile.sides import Side
lazy from tminus.reconcile.step import Reconcile
lazy from tminus.sql.queries.key_ranges import ByKeyRange
lazy from tminus.sql.statements import Sql

__all__ = [
    "AGAIN",
    "NEXT",
    "ByFile",
    "ByKeyRange",
    "Counts",
    "Decider",
    "End",
    "Fail",
    "Flow",
    "JobContext",
    "JobResult",
    "JobStep",
    "Listener",
    "PartitionedStep",
    "PerBatch",
    "Reconcile",
    "Reject",
    "Retry",
    "Side",
    "Split",
    "Sql",
    "StepContext",
    "StopAndRestart",
]
