"""Business dates: the rule that gives one for a fire, and how people write one."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

from tminus.core.errors import UsageError

_MOST_DAYS_BACK = 99_999


@dataclass(frozen=True)
class DateRule:
    """`T` is the day of the planned fire, in the handler's zone; `T - 1` is the day before."""

    days_back: int = 0

    def __sub__(self, days: int) -> DateRule:
        if not isinstance(days, int) or not 0 <= days <= _MOST_DAYS_BACK:
            raise UsageError(f"a business date is T, or T - n for a whole number of days, found T - {days!r}")
        return DateRule(self.days_back + days)

    def __str__(self) -> str:
        return f"T-{self.days_back}" if self.days_back else "T"


T = DateRule()


def parse_date(text: str, before_today: Callable[[int], date]) -> date:
    if relative := re.fullmatch(r"[Tt](?: ?- ?(\d{1,5}))?", text.strip(), re.ASCII):
        return before_today(int(relative[1] or 0))
    try:
        if re.fullmatch(r"[12]\d{3}(-?)\d\d\1\d\d", text.strip(), re.ASCII):
            return date.fromisoformat(text.strip())
    except ValueError:
        pass
    raise UsageError(f"{text!r} is not a date; write 2027-01-03, 20270103 or T-2")
