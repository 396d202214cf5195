"""How an error, or the lack of one, becomes the status and the exit code of a step or a job."""

from collections.abc import Callable, Sequence
from typing import Any

from tminus.batch.context import EXECUTING, JobContext, StepContext
from tminus.batch.flows.routes import gravest
from tminus.core.errors import LeaseLost, NotYet, Stopped, TminusError, describe
from tminus.core.logs import log
from tminus.core.status import WITH_REJECTS, State, Status
from tminus.store.executions import Ending

FAILURES = (Exception, Stopped, SystemExit, KeyboardInterrupt)


def ending_of(error: BaseException) -> Ending:
    if isinstance(error, NotYet):
        return Ending(Status.STOPPED, State.WAITING, str(error))
    if isinstance(error, Stopped | KeyboardInterrupt):
        return Ending(Status.STOPPED, Status.STOPPED, str(error) or "stopped by a signal")
    return Ending(Status.FAILED, Status.FAILED, describe(error))


def settle(
    context: JobContext | StepContext,
    error: BaseException | None,
    after: Sequence[Callable[..., Any]] = (),
    has_rejects: bool = False,
) -> None:
    """Each listener in `after` sees the outcome. It may return an exit code, and its error is a failure."""
    if error and not context.error:
        ending = ending_of(error)
        is_named = context.status == Status.FAILED == ending.status  # by a route
        context.status, context.error = ending.status, error
        context.exit_code = context.exit_code if is_named else ending.exit_code
    elif not context.error:
        context.status = Status.COMPLETED
        context.exit_code = Status.COMPLETED if context.exit_code == EXECUTING else context.exit_code
    # A process that has been replaced must not act on the world.
    for listener in () if isinstance(context.error, LeaseLost) else after:
        try:
            exit_code = listener(context)
        except FAILURES as failure:
            if context.error:
                log.warning("a listener failed too", reason=describe(failure))
            settle(context, failure)
        else:
            if isinstance(exit_code, str) and context.status != Status.STOPPED:
                context.exit_code = gravest(context.exit_code, str(exit_code))
    if has_rejects and context.exit_code == Status.COMPLETED:
        context.exit_code = WITH_REJECTS


def record_quietly(write: Callable[[], None]) -> None:
    """A failure to record a failure must not hide it. The next launch closes what is left open."""
    try:
        write()
    except LeaseLost:
        pass
    except (TminusError, Stopped) as error:
        log.warning("could not record the ending", reason=error)
