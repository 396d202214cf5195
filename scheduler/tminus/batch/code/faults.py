"""Which errors of a user's code are tried again, and which set an item aside."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from tminus.core.errors import BadItem, Stopped, TminusError, UsageError, describe
from tminus.core.logs import log
lazy from tminus.batch.context import StepContext

Errors = type[Exception] | Sequence[type[Exception]]
SkipPolicy = Callable[[Exception], bool]
RetryPolicy = Callable[[Exception, int], float | None]  # after attempt n: the seconds to wait, or None

# Faults of the program or of its surroundings. Skipping them would set good rows aside.
_NEVER_SKIPPED = (
    *(NameError, AttributeError, TypeError, ImportError, SyntaxError, AssertionError, NotImplementedError),
    *(RecursionError, MemoryError, StopIteration, OSError, SQLAlchemyError, TminusError),
)
_DRIVER_FAULTS = {"OperationalError", "InterfaceError", "ProgrammingError", "InternalError"}
_LONGEST_CHAIN = 20


@dataclass(frozen=True)
class Retry:
    """Tries up to `attempts` times in all. Each wait is `backoff` times the one before."""

    on: Errors
    attempts: int = 3
    _: KW_ONLY
    wait: float = 0.1
    backoff: float = 2
    longest_wait: float = 30

    def __post_init__(self) -> None:
        _classes("Retry", self.on)
        if self.attempts < 1 or min(self.wait, self.longest_wait) < 0 or self.backoff < 1:
            raise UsageError("Retry needs attempts from 1, waits from 0 and a backoff from 1")

    def __call__(self, error: Exception, attempt: int) -> float | None:
        if attempt >= self.attempts or not isinstance(error, _classes("Retry", self.on)):
            return None
        return min(self.wait * self.backoff ** min(attempt - 1, 50), self.longest_wait)


def check_policies(step: str, skip: Errors | SkipPolicy, retry: RetryPolicy | None) -> None:
    if retry is not None and (isinstance(retry, type) or not callable(retry)):
        raise UsageError(f"write the retry of the step {step!r} as Retry(ConnectionError, attempts=3)")
    for kind in () if _is_policy(skip) else _classes("skip", skip):
        if issubclass(kind, _NEVER_SKIPPED) and not issubclass(kind, BadItem):
            raise UsageError(
                f"the step {step!r} cannot skip {kind.__name__}, which tells of an outage or a fault in the "
                "program; where it does mean a bad item, catch it and raise BadItem"
            )


@dataclass(frozen=True)
class Faults:
    """A step's policies at work."""

    step: StepContext
    skip: Errors | SkipPolicy = ()
    retry: RetryPolicy | None = None
    skip_limit: int = 0

    def skips(self, error: Exception) -> bool:
        if isinstance(error, BadItem):
            return True
        if isinstance(error, _NEVER_SKIPPED) or any(map(_is_outage, _causes(error))):
            return False
        policy: Any = self.skip
        if _is_policy(policy):
            return bool(policy(error))
        named = [kind for kind in _classes("skip", policy) if isinstance(error, kind)]
        # A KeyError is as a rule a misspelled name, so only naming it skips it.
        return (
            any(issubclass(kind, LookupError) for kind in named)
            if isinstance(error, LookupError)
            else bool(named)
        )

    def attempt[Result](self, work: Callable[[], Result], failed: Exception | None = None) -> Result:
        """`work`, with its retries. The caller may have made the first attempt, which `failed`."""
        number = 0
        while True:
            if failed is not None:
                number += 1
                self._wait_or_raise(failed, number)
            try:
                return work()
            except Exception as error:
                failed = error

    def _wait_or_raise(self, error: Exception, number: int) -> None:
        is_ours = isinstance(error, TminusError)  # an outage has retries of its own
        seconds = None if is_ours or not self.retry else self.retry(error, number)
        if seconds is None or seconds is False:
            raise error
        log.warning("trying again", attempt=number + 1, reason=describe(error))
        self.step.hooks.call("on_retry", self.step, error, number)
        self.step.job.check()
        if self.step.job.repository.stop.wait(seconds):
            raise Stopped(f"stopped before another attempt: {describe(error)}")


def reason_of(error: Exception) -> str:
    """For a reject. It names no line of code, as the item is at fault."""
    return str(error) if isinstance(error, BadItem) else f"{type(error).__name__}: {error}"


def _is_policy(skip: object) -> bool:
    return callable(skip) and not isinstance(skip, type)


def _classes(option: str, errors: Any) -> tuple[type[Exception], ...]:
    kinds = tuple(errors) if isinstance(errors, list | tuple | set) else (errors,)
    if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
        raise UsageError(f"{option} takes exception classes, as in [ValueError], found {errors!r}")
    return kinds


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(_LONGEST_CHAIN):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _is_outage(error: BaseException) -> bool:
    """Libraries wrap a broken connection in errors of their own; drivers name theirs as PEP 249 says."""
    return isinstance(error, OSError) or any(kind.__name__ in _DRIVER_FAULTS for kind in type(error).__mro__)
