"""What a side's columns hold, as far as that decides whether a day or an amount is read rightly."""

from enum import Enum, auto
from typing import Any


class Holds(Enum):
    DATE = auto()
    TIME = auto()
    INSTANT = auto()
    SINGLE = auto()  # a float of about 7 digits
    DOUBLE = auto()
    OTHER = auto()
    ANYTHING = auto()  # in SQLite each value has a type of its own


_BY_CODE = {
    "postgresql": {
        1082: Holds.DATE,
        1114: Holds.TIME,
        1184: Holds.INSTANT,
        700: Holds.SINGLE,
        701: Holds.DOUBLE,
    },
    "mysql": {10: Holds.DATE, 7: Holds.TIME, 12: Holds.TIME, 4: Holds.SINGLE, 5: Holds.DOUBLE},
}
TOO_LARGE = "too large for a float"


def holds(kind: str, code: Any) -> Holds:
    return _BY_CODE[kind].get(code, Holds.OTHER) if kind in _BY_CODE else Holds.ANYTHING


def float_as_text(kind: str, column: str) -> str:
    """15 digits of a double can be trusted, and the rest is noise. From 10^13 on, the cents are noise too."""
    if kind == "postgresql":
        text = f"CAST(round(CAST({column} AS NUMERIC), 8) AS TEXT)"
    elif kind == "mysql":
        places = f"least(8, 15 - length(CAST(floor(abs({column})) AS SIGNED)))"
        text = f"CAST(CAST(round(CAST({column} AS DECIMAL(38, 12)), {places}) AS DECIMAL(38, 8)) AS CHAR)"
    else:
        text = f"printf('%.*f', min(8, 15 - length(CAST(abs({column}) AS INTEGER))), {column})"
    text = f"CASE WHEN abs({column}) >= 1e13 THEN '{TOO_LARGE}' ELSE {text} END"
    if kind == "sqlite":
        return f"CASE typeof({column}) WHEN 'real' THEN {text} ELSE CAST({column} AS TEXT) END"
    return text


def sqlite_within(column: str) -> str:
    """Its times are text, with a T or a space, and perhaps an offset. The first line can use an index."""
    plain, has_offset = f"replace({column}, 'T', ' ')", f"substr({column}, 12) GLOB '*[Z+-]*'"
    return (
        f"{column} >= date(:day_start, '-1 day') AND {column} < date(:day_end, '+2 days') AND "
        f"CASE WHEN {has_offset} "
        f"THEN datetime({column}) >= :tminus_utc_start AND datetime({column}) < :tminus_utc_end "
        f"ELSE {plain} >= :day_start AND {plain} < :day_end END"
    )


def sqlite_is_unfit(column: str, wanted: Holds) -> str:
    if wanted == Holds.DATE:
        return f"{column} <> '' AND {column} IS NOT date({column})"
    return f"{column} <> '' AND (substr({column}, 5, 1) <> '-' OR datetime({column}) IS NULL)"
