"""@handler: when a function runs, and for which date."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, tzinfo

from tminus.core.errors import UsageError
from tminus.core.names import check_name
from tminus.schedule.cron import Cron, parse_zone
from tminus.schedule.dates import DateRule, T
lazy from tminus.schedule.run import Run

_LABEL = "__tminus_handlers__"


@dataclass(frozen=True)
class Schedule:
    """Plain values, so that it can cross from the process that imports plugins to the service."""

    cron: str | None = None
    zone: str | None = None
    days_back: int = 1
    deadline: time | None = None

    def __post_init__(self) -> None:
        if self.cron and not self.zone:
            raise UsageError('a cron needs a zone, as in zone="Asia/Shanghai"')
        _checked = self.tzinfo, self.fires

    @property
    def tzinfo(self) -> tzinfo | None:
        """None stands for this machine's zone."""
        return parse_zone(self.zone) if self.zone else None

    @property
    def fires(self) -> Cron | None:
        return Cron(self.cron, self.zone) if self.cron and self.zone else None

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.tzinfo).date()

    def business_date(self, planned_at: datetime) -> date:
        return DateRule(self.days_back).on(self.day_of(planned_at))

    def latest_due(self, now: datetime) -> datetime:
        return (self.fires and self.fires.latest(now)) or now

    def planned_for(self, business_date: date) -> datetime:
        """The first fire that gives this date, or else the beginning of the day on which it would be."""
        day = business_date + timedelta(self.days_back)
        midnight = datetime.combine(day, time(), self.tzinfo).astimezone(self.tzinfo)
        fire = self.fires and self.fires.next_after(midnight - timedelta(seconds=1))
        return fire if fire and self.day_of(fire) == day else midnight

    def due_by(self, planned_at: datetime) -> datetime | None:
        """The first time after a fire that the clock shows the deadline."""
        if self.deadline is None:
            return None
        moment = datetime.combine(self.day_of(planned_at), self.deadline, self.tzinfo).astimezone(self.tzinfo)
        return moment if moment > planned_at else moment + timedelta(1)


@dataclass(frozen=True)
class Handler:
    name: str
    function: Callable[[Run], object]
    schedule: Schedule


def handler[Function: Callable[[Run], object]](
    name: str,
    *,
    cron: str | None = None,
    zone: str | None = None,
    business_date: DateRule = T - 1,
    deadline: str | None = None,
) -> Callable[[Function], Function]:
    """Labels a function that takes a Run. Without a cron, it runs only when a person asks."""
    if callable(name):
        raise UsageError('a handler needs a name, as in @handler("settlement")')
    check_name("handler", name)
    if not isinstance(business_date, DateRule):
        raise UsageError("write a handler's business_date as T or T - n, with T from tminus")
    try:
        due = None if deadline is None else time.fromisoformat(deadline)
    except TypeError, ValueError:
        raise UsageError(f'write the deadline as a time of day, as in "07:00", found {deadline!r}') from None
    schedule = Schedule(cron, zone, business_date.days_back, due)

    def label(function: Function) -> Function:
        # Calling one of these does nothing, which would pass for success.
        if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
            raise UsageError(f"the handler {name!r} must be a plain function, without async or yield")
        setattr(function, _LABEL, (*labels(function), Handler(name, function, schedule)))
        return function

    return label


def labels(candidate: object) -> tuple[Handler, ...]:
    return (
        getattr(candidate, _LABEL, ())
        if inspect.isroutine(candidate) or hasattr(candidate, "__wrapped__")
        else ()
    )
