"""Reconcile: the step that matches a date's statement against the ledger."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import time
from decimal import Decimal, InvalidOperation
from zoneinfo import ZoneInfo

from tminus.batch.context import StepContext
from tminus.batch.job import Job
from tminus.batch.steps import Tasklet
from tminus.core.errors import UsageError
from tminus.reconcile.entries import FIELDS, Rules
from tminus.reconcile.sides import Side
lazy from tminus.reconcile import work
lazy from tminus.reconcile.sensitive import sensitive_columns


def _finish(step: StepContext) -> None:
    work.finish(step)


class _Ending:
    """A listener, as it must also follow a restart that finds the work committed."""

    after_step = staticmethod(_finish)


@dataclass(frozen=True, eq=False, kw_only=True)
class Reconcile(Tasklet):
    function: Callable[..., object] = field(init=False, repr=False)
    statement: Side
    ledger: Side
    key: str | Sequence[str]
    compare: Sequence[str] = FIELDS
    tolerance: Mapping[str, Decimal | str | int] = field(default_factory=dict)
    zone: str | None = None
    day_ends: str = "00:00"
    window_minutes: float = 30
    later_dates: int = 3
    reports: str | None = "reports"  # a folder

    def __post_init__(self) -> None:
        object.__setattr__(self, "function", lambda step: work.reconcile(self, step))
        others = [each for each in self.listeners if not isinstance(each, _Ending)]
        object.__setattr__(self, "listeners", (_Ending(), *others))
        super().__post_init__()
        if not all(isinstance(side, Side) for side in (self.statement, self.ledger)) or not self.key_columns:
            raise UsageError(f'the step {self.name!r} needs a key and two sides, as in ledger=Side("ledger")')
        if isinstance(self.compare, str) or not set(self.compare) <= set(FIELDS):
            raise UsageError(
                f"compare is a list of some of {', '.join(FIELDS)}; a Side's columns= renames them"
            )
        if self.database != "default":
            raise UsageError("breaks are kept in the repository; give each Side its own database=")
        if not (
            0 <= self.window_minutes <= 720 and type(self.later_dates) is int and 1 <= self.later_dates <= 60
        ):
            raise UsageError("window_minutes must lie between 0 and 720, and later_dates between 1 and 60")
        try:
            time.fromisoformat(self.day_ends)
            for zone in filter(None, (self.zone, self.statement.zone, self.ledger.zone)):
                ZoneInfo(zone)
        except KeyError, ValueError, TypeError:
            raise UsageError('write day_ends as in "23:00", and a zone as in "Asia/Shanghai"') from None
        if not self.zone and (self.statement.zone or self.ledger.zone):
            raise UsageError(
                f"a Side has a zone, so the step {self.name!r} needs the one in which the day ends"
            )
        _checked = self.rules

    @property
    def key_columns(self) -> list[str]:
        return [self.key] if isinstance(self.key, str) else list(self.key)

    def sensitive(self, job: Job) -> list[str]:
        """The columns of its breaks that hold sensitive values."""
        return sensitive_columns((self.statement, self.ledger), self.key_columns, job)

    @property
    def rules(self) -> Rules:
        try:
            limits = {
                name: Decimal(limit) for name, limit in self.tolerance.items() if not isinstance(limit, float)
            }
            if (
                len(limits) == len(self.tolerance)
                and limits.keys() <= {"amount", "fee"}
                and min(limits.values(), default=0) >= 0
            ):
                return Rules(tuple(self.compare), limits)
        except InvalidOperation, TypeError, AttributeError:
            pass
        raise UsageError('write a tolerance for amount or fee, as in tolerance={"amount": "0.01"}')
