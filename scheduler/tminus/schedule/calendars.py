"""Which days are working days: a country's or an exchange's, with the user's own dates on top."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import date, timedelta
from functools import cache
from typing import Any

lazy import holidays as library

from tminus.core.errors import UsageError, nearest

# These governments move working days by a decree each year. Until one is out, the library has only a guess.
_DECREED = {"Belarus", "China", "Kyrgyzstan", "Russia", "Uzbekistan", "Vietnam"}
_LONGEST_HOLIDAY = 366
_SATURDAY = 5


class NoData(UsageError):
    """The calendar cannot say which days of a year are working days."""


@dataclass(frozen=True)
class Calendar:
    """`name` is a country ("CN", "DE-BY") or an exchange ("XSHG"). Without one: Monday to Friday."""

    name: str | None = None
    _: KW_ONLY
    holidays: Sequence[date] = ()
    working_days: Sequence[date] = ()
    complete_years: Sequence[int] = ()  # the dates above are all that the library lacks for these

    def __post_init__(self) -> None:
        for field in ("holidays", "working_days"):
            try:
                days = tuple(sorted({date.fromisoformat(str(day)) for day in getattr(self, field)}))
            except TypeError, ValueError:
                raise UsageError(f'write a calendar\'s {field} as a list, as in ["2027-05-04"]') from None
            object.__setattr__(self, field, days)
        for day in set(self.holidays) & set(self.working_days):
            raise UsageError(f"the calendar has {day} both as a holiday and as a working day")
        years = self.complete_years
        if not isinstance(years, list | tuple | range) or not all(type(year) is int for year in years):
            raise UsageError("write a calendar's complete_years as a list, as in [2028]")
        object.__setattr__(self, "complete_years", tuple(years))

    def __str__(self) -> str:
        return self.name or "Monday to Friday"

    def check_name(self) -> None:
        """Apart from making one, as the library is slow to import."""
        if self.name:
            _of_year(self.name, 2020)

    def check(self, year: int) -> None:
        if self.name and not _has_data(self.name, year) and year not in self.complete_years:
            raise NoData(
                f"the calendar {self.name} has no data for {year}; upgrade the package holidays, or give "
                f"that year's dates as Calendar({self.name!r}, holidays=[...], working_days=[...], "
                f"complete_years=[{year}])"
            )

    def is_working_day(self, day: date) -> bool:
        if day in self.working_days or day in self.holidays:
            return day in self.working_days
        self.check(day.year)
        return (
            bool(_of_year(self.name, day.year).is_working_day(day))
            if self.name
            else day.weekday() < _SATURDAY
        )

    def shift(self, day: date, working_days: int) -> date:
        step = timedelta(1 if working_days > 0 else -1)
        for _ in range(abs(working_days)):
            later = (day + step * count for count in range(1, _LONGEST_HOLIDAY))
            if (found := next(filter(self.is_working_day, later), None)) is None:
                raise UsageError(f"the calendar {self} has no working day within a year of {day}")
            day = found
        return day


@cache
def _of_year(name: str, year: int) -> Any:
    code, _, region = name.upper().partition("-")
    years = (year, year + 1)  # a New Year's holiday may be made up for in December
    try:
        if code in library.list_supported_financial():
            return library.financial_holidays(code, years=years)
        return library.country_holidays(code, subdiv=region or None, years=years)
    except NotImplementedError:
        known = [*library.list_supported_countries(), *library.list_supported_financial()]
        hint = "" if region else nearest(code, known)
        raise UsageError(
            f"unknown calendar {name!r}{hint}; write a country as CN or DE-BY, or an exchange as XSHG"
        ) from None


@cache
def _has_data(name: str, year: int) -> bool:
    known = _of_year(name, year)
    is_decreed = any(kind.__name__ in _DECREED for kind in type(known).__mro__)
    return bool(
        known.start_year <= year <= (max(known.special_public_holidays) if is_decreed else known.end_year)
    )
