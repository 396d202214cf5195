"""@handler: labels a function with its schedule, and checks what the user wrote."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, time, timedelta
from typing import Any, get_args

from tminus.core.errors import UsageError
from tminus.core.names import check_name, checked_broker_name, repeated
from tminus.core.parameters import as_text
from tminus.schedule.calendars import Calendar
from tminus.schedule.dates import DateRule, T
from tminus.schedule.policy import DEFAULT_QUEUE, Block, CatchUp, Schedule
lazy from tminus.schedule.run import Run

Duration = timedelta | float | str  # a number is seconds
ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+", re.ASCII)
_LABEL = "__tminus_handlers__"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST_DURATION = 366 * 86_400
_MOST_MEMBERS = 10_000
_LONGEST_ACCOUNT = 90


@dataclass(frozen=True)
class Handler:
    name: str
    function: Callable[[Run], object]
    schedule: Schedule

    @property
    def is_a_job(self) -> bool:
        return self.schedule.is_a_job


def handler[Function: Callable[[Run], object]](
    name: str,
    *,
    cron: str | None = None,
    every: Duration | None = None,
    zone: str | None = None,
    business_date: DateRule = T - 1,
    calendar: Calendar | str | None = None,
    cover_gaps: bool = False,
    start: date | str | None = None,
    catch_up: CatchUp = "all",
    strict_order: bool = False,
    after: str | Iterable[str] = (),
    accounts: Iterable[str] | None = None,
    shards: int | None = None,
    parameters: Mapping[str, Any] | None = None,
    deadline: time | str | None = None,
    poll: Duration = "1m",
    give_up: time | Duration | None = None,
    timeout: Duration | None = None,
    retries: int = 0,
    retry_delay: Duration = "1m",
    block: Block = "serial",
    queue: str = DEFAULT_QUEUE,
    paused: bool | str = False,
    alert_to: str | Iterable[str] = (),
) -> Callable[[Function], Function]:
    """Labels a function that takes a Run. Without `cron` or `every`, it runs only when a person asks."""
    if callable(name):
        raise UsageError('a handler needs a name, as in @handler("settlement")')
    check_name("handler", name)
    if not isinstance(business_date, DateRule):
        raise UsageError("write a handler's business_date as T or T - n, with T from tminus")
    if not isinstance(calendar, Calendar | str | None):
        raise UsageError('write the calendar as a name, as in "CN", or as a Calendar')
    if accounts is not None and shards is not None:
        raise UsageError("give a handler either accounts or shards")
    if every is not None and _seconds("every", every) % 1:
        raise UsageError(f"every must be a whole number of seconds, found {every!r}")
    gives_up_by_clock = isinstance(give_up, time) or ":" in (give_up if isinstance(give_up, str) else "")
    schedule = Schedule(
        cron=cron,
        every=None if every is None else int(_seconds("every", every)),
        zone=zone,
        days_back=business_date.days_back,
        calendar=Calendar(calendar) if isinstance(calendar, str) else calendar,
        cover_gaps=bool(cover_gaps),
        start=None if start is None else _date("start", start),
        catch_up=_choice("catch_up", catch_up, CatchUp),
        strict_order=bool(strict_order),
        after=_names(after),
        accounts=() if accounts is None else _accounts(accounts),
        shards=0 if shards is None else _count("shards", shards, 1, _MOST_MEMBERS),
        parameters={str(key): as_text(value) for key, value in (parameters or {}).items()},
        deadline=None if deadline is None else _clock("deadline", deadline),
        poll=_seconds("poll", poll),
        give_up_at=_clock("give_up", give_up) if gives_up_by_clock else None,
        give_up_after=None if gives_up_by_clock or give_up is None else _seconds("give_up", give_up),
        timeout=None if timeout is None else _seconds("timeout", timeout),
        retries=_count("retries", retries, 0, 1000),
        retry_delay=_seconds("retry_delay", retry_delay),
        block=_choice("block", block, Block),
        queue=checked_broker_name(queue),
        paused=f"paused from the start{f': {paused}' * isinstance(paused, str)}" if paused else None,
        alert_to=_addresses(alert_to),
    )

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


def _seconds(option: str, given: object) -> float:
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(given, str) and (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", given.strip())):
        seconds = float(found[1]) * _UNITS[found[2]]
    if isinstance(seconds, bool) or not (
        isinstance(seconds, int | float) and 0 < seconds <= _LONGEST_DURATION
    ):
        raise UsageError(
            f'write {option} as a duration of up to a year, as in "30s", "5m" or "2h", found {given!r}'
        )
    return float(seconds)


def _clock(option: str, given: object) -> time:
    try:
        if (clock := time.fromisoformat(re.sub(r"^(?=\d:)", "0", str(given)))).tzinfo is None:
            return clock
    except ValueError:
        pass
    raise UsageError(f'write the {option} as a time of day, as in "07:00", found {given!r}')


def _date(option: str, given: object) -> date:
    try:
        return date.fromisoformat(str(given))
    except ValueError:
        raise UsageError(f'write {option} as a business date, as in "2027-01-03", found {given!r}') from None


def _count(option: str, given: object, least: int, most: int) -> int:
    if type(given) is not int or not least <= given <= most:
        raise UsageError(f"{option} must be a whole number from {least} to {most:,}, found {given!r}")
    return given


def _choice[Choice](option: str, given: Choice, choices: object) -> Choice:
    if given not in get_args(choices):
        raise UsageError(f"{option} must be one of {', '.join(get_args(choices))}, found {given!r}")
    return given


def _one_or_many(given: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    names = _one_or_many(given)
    if not all(isinstance(name, str) for name in names):
        raise UsageError('after takes the names of handlers, as in after=["settlement"]')
    return names


def _addresses(given: str | Iterable[str]) -> tuple[str, ...]:
    addresses = _one_or_many(given)
    for wrong in (each for each in addresses if not (isinstance(each, str) and ADDRESS.fullmatch(each))):
        raise UsageError(f"alert_to takes mail addresses, found {wrong!r}")
    return addresses


def _accounts(given: Iterable[str]) -> tuple[str, ...]:
    accounts = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else ()
    if not 0 < len(accounts) <= _MOST_MEMBERS:
        raise UsageError(f'accounts must be a list of 1 to {_MOST_MEMBERS:,} names, as in ["M001", "M002"]')
    for account in accounts:
        is_a_line = isinstance(account, str) and account.isprintable() and account == account.strip()
        if not (is_a_line and 0 < len(account) <= _LONGEST_ACCOUNT):
            raise UsageError(
                f"an account is a text of up to {_LONGEST_ACCOUNT} characters with no space around it, "
                f"found {account!r}"
            )
    for account in repeated(accounts):
        raise UsageError(f"the account {account!r} is listed twice")
    return accounts
