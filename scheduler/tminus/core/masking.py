"""Keeps the values of sensitive columns, such as card numbers, out of logs, messages and alerts."""

import re
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from functools import cached_property

HIDDEN_LINE = "(not shown, as it may hold sensitive values)"
_SHORTEST_BYTES = 3
_LONG = 12  # characters, from which the last four may show

_lock = threading.Lock()
_watched: weakref.WeakSet[Sensitive] = weakref.WeakSet()
_latest: deque[Sensitive] = deque(maxlen=4)  # an error may be told after its chunk is gone


class Sensitive:
    """While this lives, its values are masked wherever they turn up, in a user's log line too."""

    def __init__(self, values: Callable[[], Iterable[str | None]]) -> None:
        self._values = values  # as a rule nothing is logged meanwhile, so they are not fetched
        with _lock:
            _watched.add(self)
            _latest.append(self)

    @cached_property
    def _by_length(self) -> dict[int, set[str]]:
        found: dict[int, set[str]] = {}
        for value in filter(None, self._values()):
            if len((value := value.strip()).encode()) >= _SHORTEST_BYTES:
                for spelling in (value, value.replace('"', '""'), repr(value)[1:-1]):
                    found.setdefault(len(spelling), set()).add(spelling)
        return found

    def found_in(self, text: str) -> set[str]:
        return {
            value
            for length, values in self._by_length.items()
            for value in values.intersection(
                text[start : start + length] for start in range(len(text) - length + 1)
            )
        }


def mask_values(text: str) -> str:
    with _lock:
        watched = list(_watched)
    for value in sorted({value for each in watched for value in each.found_in(text)}, key=len, reverse=True):
        text = text.replace(value, masked(value))
    return text


def masked(value: str) -> str:
    return "*" * (len(value) - 4) + value[-4:] if len(value) >= _LONG else "*" * len(value)


def without_cards(text: str) -> str:
    """One may have slipped into another column."""
    return re.sub(r"(?<!\d)\d{13,19}(?!\d)", lambda found: masked(found[0]), text)


def without_quoted(reason: str) -> str:
    """For a reason about a sensitive column, which may quote a part of a value, or a stored one."""
    return re.sub(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""", "'***'", reason)
