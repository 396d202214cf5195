"""Reads one value, however a person or a spreadsheet spelled it. What is ambiguous is never guessed."""

import json
import math
import re
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal
from typing import Any, Literal
from zoneinfo import ZoneInfo

from tminus.batch.values.fields import Field, Kind

DateOrder = Literal["DMY", "MDY"]

_LONGEST_NUMBER = 200
_EXACT = Context(prec=2 * _LONGEST_NUMBER)
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(
    ("false", "f", "no", "n", "0"), False
)
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_GROUPED = r"(?:\d+|[1-9]\d{{0,2}}(?:[{0} '’\u00a0\u202f]\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}})"
_NUMBER = {
    mark: re.compile(
        rf"(?P<whole>{_GROUPED.format(re.escape(other))})?(?:[{mark}](?P<fraction>\d*))?", re.ASCII
    )
    for mark, other in (".,", ",.")
}
_SIGNED = re.compile(r"(?P<before>[-+−]?)(?P<digits>[^-+−()]+)(?P<after>-?)|\((?P<bracketed>[^-+−()]+)\)")
_SCIENTIFIC = re.compile(r"[-+]?\d(?:[.,]\d+)?[eE][-+]?\d+")
_DATES = [
    re.compile(pattern + r"(?:[ T,]+(?P<time>.+))?", re.ASCII | re.IGNORECASE)
    for pattern in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<year>\d{4})(?P<month>\d\d)(?P<day>\d\d)",
        r"(?P<year>\d{4})年(?P<month>\d\d?)月(?P<day>\d\d?)日",
        r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)(?P<year>\d{4})",
        r"(?P<day>\d\d?)[- ](?P<month>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
        r"(?P<month>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_TIME = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?P<half>[AP]M)? ?(?P<offset>Z|UTC|[-+]\d\d(?::?\d\d)?)?",
    re.ASCII | re.IGNORECASE,
)


@dataclass(frozen=True)
class Spelling:
    """What the layout says of values that could be read in two ways."""

    decimal_mark: Literal[".", ","] | None = None
    date_order: DateOrder | None = None
    zone: str | None = None
    dot_is_decimal: bool = True  # in a comma-separated file, 1.080 is not a thousand and eighty


class Unfit(ValueError):
    """Says what is wrong with a value, in words that follow its column's name."""


def read_value(text: str, field: Field, spelling: Spelling) -> Any:
    """The value as Arrow takes it for the field's type."""
    text = text.strip()
    try:
        return _READERS[field.kind](text, field, spelling)
    except Unfit:
        raise
    except ValueError, KeyError, OverflowError, RecursionError:
        raise Unfit(f"must be {field.kind.value}") from None


def _number(text: str, spelling: Spelling) -> Decimal:
    if _SCIENTIFIC.fullmatch(text):
        raise Unfit("has an exponent, so a spreadsheet may have rounded it; have it written out in full")
    if (
        len(text) > _LONGEST_NUMBER
        or not (signed := _SIGNED.fullmatch(text))
        or (signed["before"] and signed["after"])
    ):
        raise ValueError
    digits = signed["digits"] or signed["bracketed"]
    readings = {}
    for mark in spelling.decimal_mark or ".,":
        if (match := _NUMBER[mark].fullmatch(digits)) and (match["whole"] or match["fraction"]):
            whole = re.sub(r"\D", "", match["whole"] or "0")
            readings[mark] = Decimal(f"{whole}.{match['fraction'] or ''}")
    if len(set(readings.values())) > 1 and not (spelling.dot_is_decimal and "," not in digits):
        raise Unfit(
            'could hold a decimal mark or a thousands mark; set the layout\'s decimal_mark to "." or ","'
        )
    value = next(iter(readings.values()), None)
    if value is None:
        if spelling.decimal_mark and any(pattern.fullmatch(digits) for pattern in _NUMBER.values()):
            raise Unfit(f'must be a decimal number with "{spelling.decimal_mark}" as its mark')
        raise ValueError
    negative = signed["before"] in ("-", "−") or signed["after"] or signed["bracketed"]
    return value.copy_negate() if negative and value else value


def _decimal(text: str, field: Field, spelling: Spelling) -> Decimal | str:
    value = _number(text, spelling)
    if field.precision is not None and field.scale is not None:
        if value.copy_abs() >= Decimal(f"1e{field.precision - field.scale}"):
            raise Unfit(f"has more than {field.precision - field.scale} digits before the decimal mark")
        exact = value.quantize(Decimal(f"1e{-field.scale}"), context=_EXACT)
        if exact != value:
            raise Unfit(f"has more than {max(field.scale, 0)} decimal places, and is never rounded")
        value = exact
    if field.unsigned and value < 0:
        raise Unfit("must not be negative")
    return value if field.is_arrow_decimal else f"{value:f}"


def _integer(text: str, field: Field, spelling: Spelling) -> int:
    if field.bits == 8 and text.lower() in ("true", "false"):  # MySQL's BOOLEAN is a TINYINT
        return int(_BOOLEANS[text.lower()])
    value = _number(text, spelling)
    low = 0 if field.unsigned else -(2 ** (field.bits - 1))
    if value != int(value):
        raise ValueError
    if not low <= value < low + 2**field.bits:
        raise Unfit(f"must lie between {low} and {low + 2**field.bits - 1}")
    return int(value)


def _float(text: str, _field: Field, spelling: Spelling) -> float:
    mantissa, _, exponent = text.lower().partition("e")
    value = float(f"{_number(mantissa, spelling):f}e{exponent or 0}")
    if not math.isfinite(value):
        raise ValueError
    return value


def _moment(text: str, field: Field, spelling: Spelling) -> datetime:
    text = " ".join(text.split())
    if re.fullmatch(r"\d{8}T?\d{6}", text, re.ASCII):
        text = f"{text[:8]} {text[-6:-4]}:{text[-4:-2]}:{text[-2:]}"
    parts = next((match.groupdict() for pattern in _DATES if (match := pattern.fullmatch(text))), None)
    if parts is None:
        if re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d\b", text):
            raise Unfit("has a year of two digits; write all four")
        raise ValueError
    day, month = _day_and_month(parts, spelling)
    return datetime.combine(
        date(int(parts["year"]), month, day), _time_of_day(parts["time"] or "0:00", field)
    )


def _day_and_month(parts: dict[str, str], spelling: Spelling) -> tuple[int, int]:
    if "first" not in parts:
        name = parts["month"].lower()
        months = [number for number, month in enumerate(_MONTHS, 1) if month.startswith(name)]
        return int(parts["day"]), months[0] if months else int(name)
    first, second = int(parts["first"]), int(parts["second"])
    order = spelling.date_order
    if order is None and parts["mark"] != "." and first != second and max(first, second) <= 12:
        raise Unfit('could be day/month or month/day; set the layout\'s date_order to "DMY" or "MDY"')
    month_first = order == "MDY" if order else second > 12 and parts["mark"] != "."
    return (second, first) if month_first else (first, second)


def _time_of_day(text: str, field: Field) -> time:
    if not (match := _TIME.fullmatch(text)):
        raise ValueError
    fraction = (match["fraction"] or "").rstrip("0")
    if len(fraction) > field.fraction_digits:
        raise Unfit(
            f"has more than the {field.fraction_digits} decimal places of a second that the column keeps"
        )
    hour = int(match["hour"])
    if match["half"]:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if match["half"].upper() == "PM" else 0)
    offset = (match["offset"] or "").upper().replace("UTC", "Z")
    return time.fromisoformat(f"{hour:02}:{match['minute']}:{match['second'] or '00'}.{fraction:0<6}{offset}")


def _date(text: str, field: Field, spelling: Spelling) -> date:
    moment = _moment(text, field, spelling)
    if moment.time() != time():
        raise Unfit("has a time of day, which a date column would lose")
    return moment.date()


def _time(text: str, field: Field, _spelling: Spelling) -> str:
    value = _time_of_day(text, field)
    if value.tzinfo:
        raise Unfit("has an offset, which the column would lose")
    return value.isoformat()


def _timestamp(text: str, field: Field, spelling: Spelling) -> datetime:
    moment = _moment(text, field, spelling)
    if moment.tzinfo is None:
        return moment
    if spelling.zone is None:
        raise Unfit(
            "has an offset, which the column would lose; set the layout's zone to store it as a time there"
        )
    return moment.astimezone(ZoneInfo(spelling.zone)).replace(tzinfo=None)


def _instant(text: str, field: Field, spelling: Spelling) -> datetime:
    moment = _moment(text, field, spelling)
    if moment.tzinfo is None:
        if spelling.zone is None:
            raise Unfit(
                'has no offset, and the column needs one; set the layout\'s zone, as in zone="Asia/Shanghai"'
            )
        moment = moment.replace(tzinfo=ZoneInfo(spelling.zone))
        if moment.utcoffset() != moment.replace(fold=1).utcoffset():
            raise Unfit(f"falls in a change of the clocks in {spelling.zone}; add its offset")
    return moment.astimezone(UTC)


def _json(text: str, _field: Field, _spelling: Spelling) -> str:
    json.loads(text)
    return text


_READERS: dict[Kind, Any] = {
    Kind.INTEGER: _integer,
    Kind.DECIMAL: _decimal,
    Kind.FLOAT: _float,
    Kind.BOOLEAN: lambda text, *_: _BOOLEANS[text.lower()],
    Kind.DATE: _date,
    Kind.TIME: _time,
    Kind.TIMESTAMP: _timestamp,
    Kind.INSTANT: _instant,
    Kind.UUID: lambda text, *_: str(uuid.UUID(text)),
    Kind.JSON: _json,
}
