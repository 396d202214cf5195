"""JSON that keeps decimals, dates and the like: a context must be the same after a restart."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from tminus.core.errors import UsageError

_TAGS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "$decimal": (Decimal, Decimal),
    "$datetime": (datetime, datetime.fromisoformat),  # before date, as it is one too
    "$date": (date, date.fromisoformat),
    "$time": (time, time.fromisoformat),
    "$uuid": (UUID, UUID),
    "$float": (float, float),
}
_PAIRS = "$pairs"
_DEEPEST = 50


def to_json(value: Any, depth: int = 0) -> Any:
    """A copy that shares nothing with `value`."""
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth > _DEEPEST:
        raise UsageError(f"a context may be nested up to {_DEEPEST} deep, and may not hold itself")
    if isinstance(value, list | tuple):
        return [to_json(item, depth + 1) for item in value]
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: to_json(item, depth + 1) for key, item in value.items()}
        return {_PAIRS: to_json(list(value.items()), depth)}
    for tag, (kind, _parse) in _TAGS.items():
        if isinstance(value, kind):
            return {tag: str(value)}
    raise UsageError(
        f"a context cannot keep a {type(value).__name__}; "
        "use text, numbers, decimals, dates, times, UUIDs, lists and dicts"
    )


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    if _PAIRS in value:
        return {tuple(key) if isinstance(key, list) else key: item for key, item in from_json(value[_PAIRS])}
    if tag := next((key for key in value if key in _TAGS), None):
        return _TAGS[tag][1](value[tag])
    return {key: from_json(item) for key, item in value.items()}
