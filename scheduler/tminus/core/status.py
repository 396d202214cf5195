"""The states of executions, instances and runs."""

from enum import StrEnum

WITH_REJECTS = "COMPLETED WITH REJECTS"
WITH_BREAKS = "COMPLETED WITH BREAKS"
BREAKS = "tminus.breaks"  # in a job's context, once a step has reconciled: whether it left any


class Status(StrEnum):
    """Of a job or step execution. The values are Spring Batch's."""

    STARTED = "STARTED"
    STOPPING = "STOPPING"
    STOPPED = "STOPPED"
    FAILED = "FAILED"
    COMPLETED = "COMPLETED"
    ABANDONED = "ABANDONED"


UNDER_WAY = (Status.STARTED, Status.STOPPING)


class Purpose(StrEnum):
    """Why an execution was started."""

    LOAD = "load"
    RELOAD = "reload"
    APPLY = "apply"  # mended rejects
    DISMISS = "dismiss"
    ABANDON = "abandon"
    IMPORT = "import"  # it ran in Spring Batch


class State(StrEnum):
    """Of an instance or a run."""

    RUNNING = "RUNNING"
    WAITING = "WAITING"
    STOPPED = "STOPPED"
    FAILED = "FAILED"
    COMPLETED = "COMPLETED"
    ABANDONED = "ABANDONED"
    # Only runs have these.
    QUEUED = "QUEUED"
    HELD = "HELD"  # by another handler, or by an earlier date
    RETRYING = "RETRYING"
    REFUSED = "REFUSED"
    INTERRUPTED = "INTERRUPTED"
    SKIPPED = "SKIPPED"
    KILLED = "KILLED"


SETTLED = (State.COMPLETED, State.ABANDONED)
