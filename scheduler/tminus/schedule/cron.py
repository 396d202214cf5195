"""Cron expressions, Quartz's and Unix's, in a time zone.

Fires are found on the wall clock and given their zone afterwards. So a time that daylight saving skips
fires as much later as the clocks jumped, and a time that it repeats fires on the first pass only.
"""

import re
from calendar import monthrange
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

lazy from apscheduler.triggers.cron import CronTrigger

from tminus.core.errors import UsageError, nearest

_TICK = timedelta(microseconds=1)
_SATURDAY, _SUNDAY = 6, 0
_WEEKDAY_NAMES = "SUN MON TUE WED THU FRI SAT"
SHORTHANDS = {
    "@HOURLY": "0 * * * *",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@WEEKLY": "0 0 * * 0",
    "@MONTHLY": "0 0 1 * *",
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
}

# Given the weekday of each day of a month (0 is Sunday), picks the days that fire.
Month = dict[int, int]
DayRule = Callable[[Month], set[int]]


class Cron:
    def __init__(self, expression: str, zone: str) -> None:
        self.expression = expression
        self.zone = parse_zone(zone)
        try:
            self._times, self._days = _parse(expression)
        except ValueError as error:
            raise UsageError(f"the cron {expression!r} is wrong: {error}") from None

    def next_after(self, moment: datetime) -> datetime | None:
        """The first fire strictly after `moment`."""
        moment = moment.astimezone(UTC)  # within one zone, Python compares by the wall clock
        local = moment.astimezone(self.zone)
        wall = local.replace(tzinfo=None, fold=0)
        starts = [self._end_of_change(wall) if local.fold else wall]
        # Just after the clocks went forward, times that they skipped are still to come.
        unchanged = (moment - timedelta(days=1)).astimezone(self.zone).replace(tzinfo=None) + timedelta(
            days=1
        )
        if unchanged < wall and self._is_in_change(unchanged):
            starts.append(unchanged)
        walls = [found for start in starts if (found := self._next_wall(start))]
        # A skipped time fires late, so the one after it may come first.
        after_change = [self._next_wall(self._end_of_change(it)) for it in walls if self._is_in_change(it)]
        fires = [it.replace(tzinfo=self.zone).astimezone(UTC) for it in (*walls, *after_change) if it]
        first = min((fire for fire in fires if fire > moment), default=None)
        return first and first.astimezone(self.zone)

    @property
    def time_of_day(self) -> time | None:
        """None if it fires several times a day."""
        parts = [self._times[name] for name in ("hour", "minute", "second")]
        return time(*map(int, parts)) if all(map(str.isdecimal, parts)) else None  # type: ignore[arg-type]

    def with_weekends(self) -> Cron:
        """If it names Monday to Friday, the same on every day."""
        month = {day: day % 7 for day in range(1, 32)}
        wider = copy(self)
        if self._days(month) == {day for day in month if month[day] not in (_SATURDAY, _SUNDAY)}:
            wider._days = set
        return wider

    @cached_property
    def _on_any_day(self) -> Any:
        return CronTrigger(
            **self._times, day="*", timezone=UTC, end_date=datetime(_YEAR.high + 1, 1, 1) - _TICK
        )

    def _next_wall(self, after: datetime) -> datetime | None:
        start = after.replace(tzinfo=UTC) + _TICK
        while fire := self._on_any_day.get_next_fire_time(None, start):
            weekday_of_first, length = monthrange(fire.year, fire.month)
            days = self._days({day: (weekday_of_first + day) % 7 for day in range(1, length + 1)})
            day = min((day for day in days if fire.day <= day <= length), default=length + 1)
            if day == fire.day:
                return datetime.combine(fire.date(), fire.time())
            start = datetime(fire.year, fire.month, 1, tzinfo=UTC) + timedelta(days=day - 1)
        return None

    def _is_in_change(self, wall: datetime) -> bool:
        """Do the clocks skip this time, or repeat it?"""
        return self.zone.utcoffset(wall) != self.zone.utcoffset(wall.replace(fold=1))

    def _end_of_change(self, wall: datetime) -> datetime:
        wall = wall.replace(second=0, microsecond=0)
        while self._is_in_change(wall):
            wall += timedelta(minutes=1)
        return wall - _TICK


@dataclass(frozen=True)
class _Field:
    name: str
    low: int
    high: int
    names: str = ""

    def values(self, text: str, quartz: bool) -> set[int]:
        return {value for part in text.split(",") for value in self._part(part, quartz)}

    def value(self, text: str) -> int:
        names = self.names.split()
        if text in names:
            return self.low + names.index(text)
        if text.isdecimal() and len(text) <= 4 and self.low <= int(text) <= self.high:
            return int(text)
        by_name = f" or {names[0]}-{names[-1]}" if names else ""
        raise ValueError(f"write the {self.name} as {self.low}-{self.high}{by_name}, not {text!r}")

    def _part(self, text: str, quartz: bool) -> list[int]:
        span, slash, step = text.partition("/")
        start, dash, end = span.partition("-")
        if span == "*" or (slash and not span):
            first, last = self.low, self.high
        else:
            first = self.value(start)
            last = self.value(end) if dash else self.high if slash else first
        if first > last and self is _YEAR:
            raise ValueError(f"write the earlier year of {text!r} first")
        count = self.high - self.low + 1
        longest = self.high if quartz else count
        if slash and not (step.isdecimal() and 1 <= int(step) <= longest):
            raise ValueError(f"write the step of the {self.name} as 1-{longest}, not {step!r}")
        if slash and quartz and start.isalpha():
            raise ValueError(
                f"Quartz ignores a step after a name; write {text!r} in numbers, or drop the step"
            )
        cycle = len(self.names.split()) or count  # Unix has two numbers for Sunday
        unwrapped = range(first, last + 1 + (cycle if first > last else 0), int(step or 1))
        return [(value - self.low) % cycle + self.low for value in unwrapped]


_SECOND = _Field("second", 0, 59)
_MINUTE = _Field("minute", 0, 59)
_HOUR = _Field("hour", 0, 23)
_DAY = _Field("day", 1, 31)
_MONTH = _Field("month", 1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC")
_YEAR = _Field("year", 1970, 2199)
_QUARTZ_WEEKDAY = _Field("weekday", 1, 7, _WEEKDAY_NAMES)
_UNIX_WEEKDAY = _Field("weekday", 0, 7, _WEEKDAY_NAMES)


def _parse(expression: str) -> tuple[dict[str, str], DayRule]:
    """CronTrigger's arguments, and the rule for days, where the dialects go beyond it."""
    text = expression.strip().upper()
    parts = SHORTHANDS.get(text, text).split()
    if len(parts) not in (5, 6, 7):
        raise ValueError(
            "write 'second minute hour day month weekday [year]' as in '0 30 2 * * ?', "
            "or Unix's five fields as in '30 2 * * *', or @hourly, @daily, @weekly, @monthly or @yearly"
        )
    quartz = len(parts) > 5
    second, minute, hour, day, month, weekday, year = [*parts, "*"][:7] if quartz else ["0", *parts, "*"]
    if not quartz and "?" in text:
        raise ValueError("with ? it is Quartz's, which begins with the second, as in '0 30 2 * * ?'")
    times = {
        field.name: "*" if part == "*" else ",".join(map(str, sorted(field.values(part, quartz))))
        for field, part in {_SECOND: second, _MINUTE: minute, _HOUR: hour, _MONTH: month, _YEAR: year}.items()
    }
    if not quartz:
        return times, _unix_days(day, weekday)
    if (day == "?") == (weekday == "?"):
        raise ValueError(
            "write ? for either the day or the weekday, as in '0 30 2 * * ?' or '0 30 2 ? * MON'"
        )
    return times, _quartz_weekdays(weekday) if day == "?" else _quartz_days(day)


def _unix_days(day: str, weekday: str) -> DayRule:
    days, weekdays = _DAY.values(day, quartz=False), _UNIX_WEEKDAY.values(weekday, quartz=False)
    combine = all if day.startswith("*") or weekday.startswith("*") else any
    return lambda month: {it for it in month if combine((it in days, month[it] in weekdays))}


def _quartz_days(text: str) -> DayRule:
    if "L" not in text and "W" not in text:
        days = _DAY.values(text, quartz=True)
        return lambda _month: days
    found = re.fullmatch(r"(?:L(?:-([12]?\d|30))?|(\d+))(W?)", text)
    if not found:
        raise ValueError(f"write the day as one of L, L-3 (up to 30), LW, L-3W and 15W, not {text!r}")
    fixed = _DAY.value(found[2]) if found[2] else None

    def pick(month: Month) -> set[int]:
        day = fixed or len(month) - int(found[1] or 0)
        if day not in month:
            return set()
        if not found[3]:
            return {day}
        working = [it for it in month if month[it] not in (_SATURDAY, _SUNDAY)]
        return {min(working, key=lambda it: abs(it - day))}

    return pick


def _quartz_weekdays(text: str) -> DayRule:
    if text == "L" or ("L" not in text and "#" not in text):
        weekdays = _QUARTZ_WEEKDAY.values("SAT" if text == "L" else text, quartz=True)
        return lambda month: {it for it in month if month[it] + 1 in weekdays}
    found = re.fullmatch(r"(\w+)(?:L|#([1-5]))", text)
    if not found:
        raise ValueError(f"write one weekday with L or with #1 to #5, as in FRIL or FRI#3, not {text!r}")
    weekday = _QUARTZ_WEEKDAY.value(found[1]) - 1
    which = slice(int(found[2]) - 1, int(found[2])) if found[2] else slice(-1, None)
    return lambda month: set([it for it in month if month[it] == weekday][which])


def parse_zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        hint = nearest(name, available_timezones())
        raise UsageError(f"unknown time zone {name!r}{hint}; write one like Asia/Shanghai or UTC") from None
