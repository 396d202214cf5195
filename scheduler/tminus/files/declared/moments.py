"""Dates and times in a declared format, rewritten in Arrow into the one spelling that it reads quickly."""

import re
from datetime import date, datetime, timedelta
from functools import lru_cache

import pyarrow as pa
import pyarrow.compute as pc

from tminus.core.errors import UsageError

_PARTS = {"Y": r"\d{4}", "z": r"[-+]\d{4}"} | dict.fromkeys("ymdHMS", r"\d\d")
_WIDTHS = {"Y": 4, "z": 5}
# Without those that have two meanings, such as CST and IST.
_HOURS = {
    **{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3},
    **{"SAST": 2, "HKT": 8, "SGT": 8, "MYT": 8, "AWST": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11},
    **{"NZST": 12, "NZDT": 13, "BRT": -3, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7},
    **{"PST": -8, "HST": -10},
}


def as_iso(texts: pa.Array, format: str, with_time: bool, near: date | None) -> pa.Array:
    """What is in another format stays as it is. A missing year is the one that lies `near` a date."""
    pattern, places = _shape(format)
    fits = pc.match_substring_regex(texts, pattern)
    if not fits.true_count:
        return texts
    fitting = pc.if_else(fits, texts, pa.scalar(None, pa.string())) if fits.false_count else texts

    def part(letter: str, start: int = 0, length: int = 2) -> pa.Array | str:
        if letter not in places:
            return "00"
        start += places[letter]
        return pc.binary_slice(fitting.view(pa.binary()), start, start + length).view(pa.string())

    if "Y" in places or "y" in places:
        year = [part("Y", length=4)] if "Y" in places else ["20", part("y")]
    else:
        year = [_year_near(part("m"), near)]
    pieces = [*year, "-", part("m"), "-", part("d")]
    if with_time:
        pieces += [" ", part("H"), ":", part("M"), ":", part("S")]
        pieces += [part("z", length=3), ":", part("z", 3)] if "z" in places else []
    return pc.coalesce(pc.binary_join_element_wise(*pieces, ""), texts)


def offsets(names: pa.Array, more: dict[str, str]) -> pa.Array:
    """NULL where the name is unknown."""
    known = {name: timedelta(hours=hours) for name, hours in _HOURS.items()}
    try:
        known |= {
            name: datetime.strptime(text, "%z").utcoffset() or timedelta() for name, text in more.items()
        }
    except ValueError:
        raise UsageError('write each of a Time\'s zones with its offset, as in {"CST": "-06:00"}') from None
    return pa.array(list(known.values()), pa.duration("us")).take(pc.index_in(names, pa.array(list(known))))


def _year_near(months: pa.Array, near: date | None) -> pa.Array:
    if near is None:
        raise UsageError("the file's dates have no year, and nothing else gives one; add --date")
    years = [str(near.year + round((near.month - month) / 12.5)) for month in range(1, 13)]
    which = pc.index_in(months, pa.array([f"{month:02}" for month in range(1, 13)]))
    return pa.array(years).take(which)


@lru_cache(256)
def _shape(format: str) -> tuple[str, dict[str, int]]:
    """A pattern, and the byte at which each part begins."""
    pattern, places, offset = "", {}, 0
    for letter, text in re.findall("%(.)|([^%]+)", format):
        if letter:
            places[letter] = offset
        pattern += _PARTS[letter] if letter else "".join(rf"\x{{{ord(mark):x}}}" for mark in text)
        offset += _WIDTHS.get(letter, 2) if letter else len(text.encode())
    return f"^{pattern}$", places
