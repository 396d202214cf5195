"""Finds the date in a sample file's name, and so the pattern of every other date's."""

import re
from datetime import date, timedelta

from tminus.core.errors import UsageError

_MARKS = ("", "-", "_", ".")
_DIGITS = {"%Y": r"20\d\d", "%y": r"\d\d", "%m": r"\d\d", "%d": r"\d\d", "%b": "[A-Za-z]{3}"}
# The first group that fits decides.
_ORDERS = (("Ymd",), ("dmY", "mdY", "dbY"), ("ymd", "dmy", "mdy"))
_UNIONPAY = re.compile(r"(?<=^INN)\d{6}")  # more digits follow
_EARLIEST = date(2015, 1, 1)  # before it, six digits are more likely an account's


def pattern_of(name: str, stated: date | None) -> tuple[str, date | None]:
    """`stated` is the sample's date, if its user has said so."""
    pattern = re.sub(r"([*?[])", r"[\1]", name).replace("{", "{{").replace("}", "}}")
    for group in _groups():
        readings = (_reading(pattern, spelling, digits, stated) for spelling, digits in group.items())
        found = dict(filter(None, readings))
        if len(found) > 1:
            cure = "take a sample whose day and month differ" if stated else "say which with --date"
            meanings = " or ".join(f"{day} ({each})" for each, day in found.items())
            raise UsageError(f"the date in {name} could be {meanings}; {cure}")
        if found:
            return found.popitem()
    return pattern, None


def _groups() -> list[dict[str, re.Pattern[str]]]:
    def digits(spelling: str) -> re.Pattern[str]:
        parts = re.sub("%.", lambda part: _DIGITS[part[0]], re.escape(spelling))
        return re.compile(rf"(?<!\d){parts}(?!\d)")

    spellings = (
        [mark.join(f"%{part}" for part in order) for order in group for mark in _MARKS] for group in _ORDERS
    )
    return [{"%y%m%d": _UNIONPAY}, *({each: digits(each) for each in group} for group in spellings)]


def _reading(
    name: str, spelling: str, digits: re.Pattern[str], stated: date | None
) -> tuple[str, date] | None:
    """The pattern and the date, by the first place that may hold a date in this spelling."""
    for place in digits.finditer(name):
        try:
            day = date.strptime(place[0], spelling)
        except ValueError:
            continue
        is_likely = "%Y" in spelling or _EARLIEST <= day <= date.today() + timedelta(1)
        if day == stated or (is_likely and not stated):
            return f"{name[: place.start()]}{{date:{spelling}}}{name[place.end() :]}", day
    return None
