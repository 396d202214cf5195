"""When a handler fires, and which business dates each fire is for."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache

from tminus.core.errors import UsageError
from tminus.schedule.calendars import Calendar
from tminus.schedule.cron import Cron, parse_zone

TICK = timedelta(microseconds=1)
_DAY = timedelta(1)
_LOOKS_BACK = tuple(timedelta(days) for days in (0.001, 1.1, 8, 32, 367, 3660, 25_000))


@dataclass(frozen=True)
class Timing:
    """Plain values, so that it can be stored, and cross from the process that imports plugins."""

    cron: str | None = None
    every: int | None = None  # seconds, counted from 1970 so that all schedulers agree
    zone: str | None = None
    days_back: int = 1  # working days, if there is a calendar
    calendar: Calendar | None = None
    cover_gaps: bool = False
    start: date | None = None

    def __post_init__(self) -> None:
        if self.cron and not self.zone:
            raise UsageError('a cron needs a zone, as in zone="Asia/Shanghai"')
        if self.cron and self.every:
            raise UsageError("give a handler either cron or every")
        _checked = self.tzinfo
        if self.is_by_time and self.cover_gaps:
            raise UsageError("cover_gaps is for a handler that fires at most once a day")

    @property
    def timing(self) -> Timing:
        """Without what a subclass adds."""
        return Timing(*(getattr(self, field.name) for field in fields(Timing)))

    @property
    def tzinfo(self) -> tzinfo | None:
        """None stands for this machine's zone."""
        return parse_zone(self.zone) if self.zone else None

    @property
    def is_manual(self) -> bool:
        return not (self.cron or self.every)

    @property
    def is_by_time(self) -> bool:
        """It may fire several times a day, so its fires are known by time and not by date."""
        return bool(self.every or (self._cron and self._cron.time_of_day is None))

    def slot(self, day: date | None, planned_at: datetime) -> str:
        return f"{planned_at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if self.is_by_time else str(day or "")

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.tzinfo).date()

    def shift(self, day: date, days: int) -> date:
        return self.calendar.shift(day, days) if self.calendar else day + timedelta(days)

    def business_date(self, planned_at: datetime) -> date:
        return self.shift(self.day_of(planned_at), -self.days_back)

    def dates_of(self, fire: datetime) -> list[date]:
        first = last = self.business_date(fire)
        if self.cover_gaps:
            last, previous = self._last_covered(fire), self.latest(fire - timedelta(seconds=1))
            first = self._last_covered(previous) + _DAY if previous else first
        first = max(first, self.start or first)
        return [first + timedelta(number) for number in range((last - first).days + 1)]

    def _last_covered(self, fire: datetime) -> date:
        """The holidays after a working day are over when that day is due."""
        day = self.business_date(fire)
        return self.shift(day, 1) - _DAY if self.days_back else day

    def next_after(self, moment: datetime, until: datetime | None = None) -> datetime | None:
        """The first fire after `moment`. The calendar is not asked about days after `until`."""
        fire = self._next_on(self.calendar, moment, until) if self.calendar else self.next_tick(moment)
        return fire if fire and not (until and fire.timestamp() > until.timestamp()) else None

    def fires(self, after: datetime, until: datetime) -> Iterator[datetime]:
        while fire := self.next_after(after, until):
            yield (after := fire.astimezone(UTC))

    def next_tick(self, moment: datetime) -> datetime | None:
        """The next fire, if every day were a working day."""
        if self.every:
            second = (moment.timestamp() // self.every + 1) * self.every
            return datetime.fromtimestamp(second, UTC).astimezone(self.tzinfo)
        return self._cron.next_after(moment) if self._cron else None

    def _next_on(self, calendar: Calendar, moment: datetime, until: datetime | None) -> datetime | None:
        """A holiday's one fire moves to the next working day; of several, none does."""
        at = self._cron.time_of_day if self._cron else None
        moment = moment.astimezone(UTC)
        after = self._at(calendar.shift(self.day_of(moment), -1) + _DAY) - TICK if at else moment
        while tick := self.next_tick(after):
            day = self.day_of(after := tick)
            while not (is_past := until and day > self.day_of(until)) and not calendar.is_working_day(day):
                day += _DAY
            if is_past:
                return None
            if day != self.day_of(tick) and not at:
                after = self._at(day) - TICK
            elif (fire := self._at(day, at) if at else tick) > moment:
                return fire.astimezone(self.tzinfo)
        return None

    def latest(self, moment: datetime) -> datetime | None:
        """The last fire at or before `moment`."""
        moment = moment.astimezone(UTC)
        latest = next(filter(None, (self.next_after(moment - back, moment) for back in _LOOKS_BACK)), None)
        # Fires are found only forwards, so bisect for the last start from which one is found.
        high = int(moment.timestamp() // 1)
        while latest and self.next_after(latest, moment) and (low := int(latest.timestamp())) < high:
            middle = (low + high) // 2
            if later := self.next_after(datetime.fromtimestamp(middle, UTC), moment):
                latest = later
            else:
                high = middle
        return latest

    def latest_due(self, now: datetime) -> datetime:
        return self.latest(now) or now

    def planned_for(self, business_date: date) -> datetime:
        """The first fire that gives this date, or else the beginning of the day on which it would be."""
        midnight = self._at(day := self.shift(business_date, self.days_back))
        fire = self.next_after(midnight - TICK, self._at(day + _DAY) - TICK)
        return fire or midnight.astimezone(self.tzinfo)

    def next_showing(self, clock: time, after: datetime) -> datetime:
        """The first moment after `after` at which the handler's clock shows this time."""
        moment = self._at(day := self.day_of(after), clock)
        return moment if moment > after else self._at(day + _DAY, clock)

    def _at(self, day: date, clock: time = time()) -> datetime:
        return datetime.combine(day, clock, self.tzinfo).astimezone(UTC)

    @property
    def _cron(self) -> Cron | None:
        return _parsed(self.cron, self.zone, bool(self.calendar)) if self.cron else None


@lru_cache(4096)
def _parsed(expression: str, zone: str, has_calendar: bool) -> Cron:
    cron = Cron(expression, zone)
    return cron.with_weekends() if has_calendar else cron  # or a make-up Saturday would lose Friday's date
