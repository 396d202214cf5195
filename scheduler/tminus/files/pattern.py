"""The names of files, filled in from a job's parameters and contexts."""

import fnmatch
import glob
import posixpath
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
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
        return posixpath.join(self.folder, self.glob)


def names_in(template: str) -> set[str]:
    try:
        return {name for _text, name, *_ in string.Formatter().parse(template) if name is not None}
    except ValueError as error:
        raise UsageError(f"the pattern {template!r} is malformed: {error}") from None


def check_template(template: str) -> None:
    """Of files at a source."""
    names_in(template)
    literal = "".join(
        text + ("x" if name is not None else "") for text, name, *_ in string.Formatter().parse(template)
    )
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


def fill_local(template: str, values: Mapping[str, Any]) -> Pattern:
    """A template that is one name in braces stands for a whole path."""
    if not _is_one_name(template):
        pattern = fill(template, values)
        return Pattern(pattern.folder or ("/" if template.startswith("/") else ""), pattern.glob)
    path = fill_path(template, values)
    return Pattern(str(path.parent), glob.escape(path.name))


def fill_path(template: str, values: Mapping[str, Any], is_local: bool = True) -> PurePosixPath:
    parts, is_path = string.Formatter().parse(template), is_local and _is_one_name(template)
    return PurePosixPath(
        "".join(
            text + ("" if name is None else _value(template, name, spec or "", values, is_path))
            for text, name, spec, _ in parts
        )
    )


def _is_one_name(template: str) -> bool:
    return bool(re.fullmatch(r"\{\w+\}", template))


def _value(template: str, name: str, spec: str, parameters: Mapping[str, Any], is_path: bool = False) -> str:
    value = parameters.get(name)
    if value is None:
        given = (known for known in parameters if parameters[known] is not None)
        raise UsageError(f"the pattern {template!r} needs the parameter {name!r}; {suggest(name, given)}")
    if isinstance(value, str) and not is_path and (re.search(r"[/\\]", value) or not value.strip(".")):
        raise UsageError(f"the parameter {name} becomes part of a file name, so {value!r} is not allowed")
    try:
        return format(value, spec)
    except TypeError, ValueError:
        raise UsageError(f"the pattern {template!r} cannot spell {name}, {value!r}, as {spec}") from None
