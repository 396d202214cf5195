"""Routes: where a flow goes on, by exit code."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from tminus.core.errors import UsageError
from tminus.core.status import Status

_GRAVITY = ("EXECUTING", "COMPLETED", "NOOP", "STOPPED", "FAILED", "UNKNOWN")  # then any other code


class Node:
    """Whatever can stand in a flow."""

    name: str

    def on(self, routes: Mapping[str, Any]) -> Routed:
        """By pattern of exit codes: steps to run before the flow goes on, a step's name, or an ending."""
        if not isinstance(routes, Mapping) or not routes or not all(isinstance(key, str) for key in routes):
            raise UsageError(f'write the routes of {self.name!r} as in .on({{"FAILED": alert, "*": NEXT}})')
        return Routed(self, dict(routes))


@dataclass(frozen=True)
class Routed:
    node: Node
    routes: dict[str, Any]


@dataclass(frozen=True)
class End:
    """Completes the flow."""

    exit_code: str = Status.COMPLETED


@dataclass(frozen=True)
class Fail:
    """Fails the flow. The job can be restarted."""

    exit_code: str = Status.FAILED


@dataclass(frozen=True)
class StopAndRestart:
    """Stops the job. A restart begins at `at`: the name of a step in this flow, or steps to run."""

    at: Any


NEXT = ()  # a route with no steps of its own


def best_pattern(patterns: Iterable[str], exit_code: str) -> str | None:
    """The most specific one that matches, by Spring Batch's rules."""

    def matches(pattern: str) -> bool:
        expression = "".join({"*": ".*", "?": "."}.get(mark, re.escape(mark)) for mark in pattern)
        return bool(re.fullmatch(expression, exit_code, re.DOTALL))

    def vagueness(pattern: str) -> tuple[Any, ...]:
        return "*" in pattern, -pattern.count("*"), pattern.count("?"), -len(pattern), pattern

    return min(filter(matches, patterns), key=vagueness, default=None)


def gravest(*exit_codes: str) -> str:
    """A code of a user's own outranks ours, but COMPLETED WITH SKIPS cannot hide FAILED."""

    def gravity(code: str) -> tuple[int, str]:
        return next(
            (rank for rank, ours in enumerate(_GRAVITY) if code.startswith(ours)), len(_GRAVITY)
        ), code

    return max(exit_codes, key=gravity)
