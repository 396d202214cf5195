"""The one text form of each value."""

import base64
import dataclasses
import json
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from typing import Any
from uuid import UUID

import msgspec
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from tminus.core.errors import UsageError

_PLAIN_SCALE = 6  # past this, Arrow writes a small decimal with an exponent


@cache
def scalar(text: str | None) -> pa.Scalar:
    """For a constant: given a str, Arrow would work out its type at every call."""
    return pa.scalar(text, pa.string())


def as_texts(values: pa.Array) -> pa.Array:
    """Exact, and the same for equal values. An instant is given in UTC, without an offset."""
    kind = values.type
    if pa.types.is_dictionary(kind):
        return as_texts(values.dictionary_decode())
    if pa.types.is_timestamp(kind):
        naive = values.cast(pa.timestamp("ns" if kind.unit == "ns" else "us"))
        try:
            return naive.cast(pa.timestamp("s")).cast(pa.string())
        except pa.ArrowInvalid:
            return pc.replace_substring_regex(naive.cast(pa.string()), r"\.0+$", "")
    is_odd_decimal = pa.types.is_decimal(kind) and not 0 <= kind.scale <= _PLAIN_SCALE
    if is_odd_decimal or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return pa.array(map(as_text, values.to_pylist()), pa.string())
    if pa.types.is_boolean(kind):
        values = values.cast(pa.int8())
    return values.cast(pa.string())


def as_full_texts(values: pa.Array) -> pa.Array:
    """For a reader who does not know the type: an instant has its offset, and a boolean is a word."""
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return pc.binary_join_element_wise(as_texts(values), scalar("+00:00"), scalar(""))
    return values.cast(pa.string()) if pa.types.is_boolean(values.type) else as_texts(values)


def bytes_of(texts: pa.Array) -> bytes:
    """All the values, one after the other."""
    _validity, offsets, data = texts.buffers()
    if data is None or not len(texts):
        return b""
    ends = memoryview(offsets).cast("B").cast("i")
    return bytes(data[ends[texts.offset] : ends[texts.offset + len(texts)]].to_pybytes())


def may_hold(texts: pa.Array, marks: bytes) -> bool:
    """Whether any of these bytes is there. Far quicker than asking each value."""
    data = bytes_of(texts)
    return any(mark in data for mark in marks)


def as_text(value: Any) -> str | None:
    if isinstance(value, Enum):
        return as_text(value.value)
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}" if value.is_finite() and abs(value.adjusted()) < 1000 else str(value)
    if isinstance(value, int | float | datetime | date | time | timedelta | UUID):
        return str(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping | list | tuple) or _as_dict(value) is not None:
        return as_json(value)
    raise UsageError(
        f"a value of type {type(value).__name__} has no text form; turn it into text or a number"
    )


def _known_form(value: Any) -> Any:
    return _as_dict(value) or as_text(value)


_encode_exactly = msgspec.json.Encoder(enc_hook=_known_form, decimal_format="number").encode


def as_json(value: Any) -> str:
    """A decimal becomes a string, which no reader takes for a float."""
    return json.dumps(value, default=_known_form, ensure_ascii=False)


def as_exact_json(value: Any) -> str:
    """For a JSON column, where a number must stay a number."""
    try:
        return _encode_exactly(value).decode()
    except UnicodeEncodeError:
        return as_json(value)  # the check of its text then makes it a reject


def shown(item: Any) -> str:
    """An item, as the raw text of a reject."""
    try:
        text = item if isinstance(item, str) else as_json(item)
    except UsageError, TypeError, ValueError, RecursionError:
        text = repr(item)
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _as_dict(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return dict(value) if isinstance(value, Mapping) or hasattr(type(value), "model_fields") else None
