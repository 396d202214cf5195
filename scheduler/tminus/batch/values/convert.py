"""Turns a column of text into its field's type, exactly. Only odd values leave Arrow for Python."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling, Unfit, read_value
from tminus.batch.values.texts import bytes_of, may_hold, scalar

Problems = dict[int, str]  # by row

_SHOWN_CHARACTERS = 60
_LONGEST_FIGURE = 24  # Arrow misreads one of over 38 digits
AN_ID = re.compile(r"(?i)(?:id|(?:\b|_)n[or]|number|nummer|ref|reference|account|card|号)\W*$")
# Only days that exist, so that Arrow's cast cannot fail.
_DATE = (
    r"(?:[1-9]\d{3}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    r"|[1-9]\d(?:0[48]|[2468][048]|[13579][26])-02-29)"
)
_CLOCK = r"(?:[01]\d|2[0-3]):[0-5]\d"


def convert(texts: pa.Array, field: Field, spelling: Spelling) -> tuple[pa.Array, Problems]:
    """The typed column, and why some rows do not fit it. One that has its type already is taken as it is."""
    if field.kind == Kind.TEXT:
        values, problems = _check_text(texts, field)
    elif texts.type != pa.string():
        values, problems = texts, {}
    else:
        values, problems = _parse(texts, field, spelling)
    if field.fixed is not None:
        reason = f"must be {field.fixed}, as the job says"
        problems = blame(texts, pc.not_equal(values, field.fixed), reason) | problems
    elif texts.null_count and not field.nullable:
        problems |= dict.fromkeys(_rows(texts.is_null()), "is empty, but the column needs a value")
    return values, problems


def _check_text(texts: pa.Array, field: Field) -> tuple[pa.Array, Problems]:
    problems: Problems = {}
    if field.padded:
        texts = pc.utf8_rtrim(texts, " ")
    # Counting bytes is nearly free, and a text has no more characters than bytes.
    if field.length is not None and (pc.max(pc.binary_length(texts)).as_py() or 0) > field.length:
        too_long = pc.greater(pc.utf8_length(texts), field.length)
        problems |= blame(texts, too_long, f"is longer than the column's {field.length} characters")
    if field.choices:
        unknown = pc.invert(pc.is_in(texts, pa.array([*field.choices, None], pa.string())))
        problems |= blame(texts, unknown, f"must be one of {', '.join(field.choices)}")
    if (field.in_key or AN_ID.search(field.input_name)) and may_hold(texts, b"+"):
        damaged = pc.match_substring_regex(texts, r"^\d(?:[.,]\d+[eE]|E)\+\d\d$")
        problems |= blame(texts, damaged, "has lost digits in a spreadsheet; load the original file")
    return texts, problems


def _parse(texts: pa.Array, field: Field, spelling: Spelling) -> tuple[pa.Array, Problems]:
    if field.is_arrow_decimal and spelling.decimal_mark == ",":
        # As a rule all are plain once they have a dot. If not, the messages must show what the file has.
        is_plain = pc.match_substring_regex(texts, r"^-?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?$")
        if not is_plain.false_count:
            dotted = pc.replace_substring(pc.replace_substring(texts, ".", ""), ",", ".")
            if not (found := _parse(dotted, field, Spelling(".")))[1]:
                return found
    if field.is_arrow_decimal and _is_only_figures(texts, field, spelling):
        with suppress(pa.ArrowInvalid):  # the cast neither rounds nor cuts
            return texts.cast(field.arrow_type), {}
    if pattern := plain_pattern(field, spelling):
        plain = pc.match_substring_regex(texts, f"^(?:{pattern})$")
        if plain.false_count == 0:
            return texts.cast(field.arrow_type), {}
        values = pc.if_else(plain, texts, scalar(None)).cast(field.arrow_type)
        is_odd = pc.invert(plain).fill_null(False)
    else:
        values, is_odd = pa.nulls(len(texts), field.arrow_type), texts.is_valid()
    read: dict[str, Any] = {}
    unfit: dict[str, str] = {}
    odd = texts.filter(is_odd).to_pylist()
    for text in set(odd):
        try:
            read[text] = read_value(text, field, spelling)
        except Unfit as problem:
            unfit[text] = _found(str(problem), text)
    if read:
        values = pc.replace_with_mask(
            values, is_odd, pa.array([read.get(text) for text in odd], field.arrow_type)
        )
    return values, {row: unfit[text] for row, text in zip(_rows(is_odd), odd, strict=True) if text in unfit}


def _is_only_figures(texts: pa.Array, field: Field, spelling: Spelling) -> bool:
    """A look at all bytes at once, which is far quicker than a pattern for each value."""
    if spelling.decimal_mark == "," or not (spelling.decimal_mark or spelling.dot_is_decimal):
        return False
    is_short = (pc.max(pc.binary_length(texts)).as_py() or 0) <= _LONGEST_FIGURE
    return is_short and not bytes_of(texts).translate(None, b"0123456789." + b"-" * (not field.unsigned))


@lru_cache(maxsize=4096)
def plain_pattern(field: Field, spelling: Spelling) -> str | None:
    """Spellings that surely fit, and that Arrow's cast reads just as `read_value` does."""
    sign = "" if field.unsigned else "-?"
    if field.kind == Kind.INTEGER:
        return rf"{sign}\d{{1,{len(str(2 ** (field.bits - 1))) - 1}}}"
    if field.is_arrow_decimal:
        assert field.precision is not None
        assert field.scale is not None
        whole = rf"\d{{1,{field.precision - field.scale}}}" if field.precision > field.scale else "0"
        sure_of_dot = spelling.decimal_mark == "." or spelling.dot_is_decimal
        places = 0 if spelling.decimal_mark == "," else field.scale if sure_of_dot else min(field.scale, 2)
        return sign + whole + (rf"(?:\.\d{{1,{places}}})?" if places else "")
    if field.kind == Kind.DECIMAL and field.precision is None and spelling.decimal_mark != ",":
        places = 30 if spelling.decimal_mark == "." or spelling.dot_is_decimal else 2
        return rf"(?:{sign}[1-9]\d{{0,30}}|0)(?:\.\d{{1,{places}}})?"
    if field.kind == Kind.DATE:
        return _DATE
    fraction = rf"(?:\.\d{{1,{field.fraction_digits}}})?" if field.fraction_digits else ""
    moment = rf"{_DATE}[ T]{_CLOCK}:[0-5]\d{fraction}"
    # Far years go to Python, which notices when the offset takes them out of range.
    return {
        Kind.TIMESTAMP: moment,
        Kind.INSTANT: rf"{moment.replace('[1-9]', '[12]', 1)}(?:Z|[-+]{_CLOCK})",
    }.get(field.kind)


def _rows(mask: pa.Array) -> list[int]:
    rows: list[int] = pc.indices_nonzero(mask).to_pylist()
    return rows


def blame(texts: pa.Array, mask: pa.Array, reason: str) -> Problems:
    return {row: _found(reason, texts[row].as_py()) for row in _rows(mask)}


def _found(reason: str, text: str) -> str:
    cause, _, cure = reason.partition("; ")
    shown = repr(text[:_SHOWN_CHARACTERS]) + ("..." if len(text) > _SHOWN_CHARACTERS else "")
    return f"{cause}, found {shown}" + (f"; {cure}" if cure else "")
