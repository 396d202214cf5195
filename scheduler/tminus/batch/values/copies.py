"""Copies of items, for code that may change one and then be given it again."""

import copy
from typing import Any

from tminus.batch.values.items import Rows, Unpacked, to_items

_CONTAINERS = frozenset({dict, list})


def fresh_items(rows: Rows) -> list[Any]:
    if not isinstance(rows, list):
        return to_items(rows)
    items = list(map(copied, rows))
    return rows.followed_by(items, range(len(items))) if isinstance(rows, Unpacked) else items


def copied(item: Any) -> Any:
    """With the dicts and lists in it. Other objects may stand for a resource, so they stay themselves."""
    if not (hasattr(type(item), "__dataclass_fields__") or hasattr(type(item), "model_fields")):
        return _containers_copied(item)
    clone = copy.copy(item)
    if hasattr(clone, "__dict__"):
        vars(clone).update(_containers_copied(vars(clone)))
    return clone


def _containers_copied(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_containers_copied, value))
    if not isinstance(value, dict):
        return value
    clone = value.copy()
    if not _CONTAINERS.isdisjoint(map(type, value.values())):
        clone.update((name, _containers_copied(part)) for name, part in value.items())
    return clone
