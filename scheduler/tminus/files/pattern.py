"""A Fetch's glob or marker, filled in from the job's parameters."""

import fnmatch
import glob
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tminus.core.errors import UsageError, suggest


@dataclass(frozen=True)
class Pattern:
    folder: str
    glob: str

    def matches(self, name: str) -> bool:
        """Whatever the letter case: a file named .CSV must not be passed over in silence."""
        hidden = name.startswith(".") and not self.glob.startswith(".")
        return not hidden and fnmatch.fnmatchcase(name.casefold(), self.glob.casefold())

    def __str__(self) -> str:
        return f"{self.folder}/{self.glob}".lstrip("/")


def check_template(template: str) -> None:
    try:
        parts = list(string.Formatter().parse(template))
    except ValueError as error:
        raise UsageError(f"the pattern {template!r} is malformed: {error}") from None
    literal = "".join(text + ("x" if name is not None else "") for text, name, *_ in parts)
    folder, _, name = literal.rpartition("/")
    if not name or literal.startswith("/") or ".." in literal.split("/") or re.search(r"[*?[]", folder):
        raise UsageError(
            f"the pattern {template!r} must name files below the source's folder, "
            "with * ? [] in its last part only"
        )


def fill(template: str, parameters: Mapping[str, Any]) -> Pattern:
    pieces: list[tuple[str, bool]] = []  # text, and whether it may hold wildcards
    for text, name, spec, _conversion in string.Formatter().parse(template):
        pieces.append((text, True))
        if name is not None:
            pieces.append((_value(template, name, spec or "", parameters), False))
    folder = "".join(text for text, _ in pieces).rpartition("/")[0]
    escaped = "".join(text if wild else glob.escape(text) for text, wild in pieces)
    return Pattern(folder, escaped.rpartition("/")[2])


def _value(template: str, name: str, spec: str, parameters: Mapping[str, Any]) -> str:
    value = parameters.get(name)
    if value is None:
        given = (known for known in parameters if parameters[known] is not None)
        raise UsageError(f"the pattern {template!r} needs the parameter {name!r}; {suggest(name, given)}")
    if isinstance(value, str) and (re.search(r"[/\\]", value) or not value.strip(".")):
        raise UsageError(f"the parameter {name} becomes part of a file name, so {value!r} is not allowed")
    return format(value, spec)
