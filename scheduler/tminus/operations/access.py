"""Roles: what someone may see and do, by handler."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Any

from tminus.core.errors import UsageError

ALL = "*"
# How causes and log lines name a handler: before a date, perhaps in a list.
_NAMED = re.compile(r"(?<![\w.-])[\w.-]{1,100}+(?=(?:, [\w.-]++){0,100} (?:\d{4}-\d\d-\d\d|--date))")


class NotFound(UsageError):
    """It does not exist, or may not be seen: the two look alike."""


class Forbidden(UsageError):
    pass


class Role(StrEnum):
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def covers(self, other: Role) -> bool:
        return list(Role).index(self) >= list(Role).index(other)


@dataclass(frozen=True)
class Access:
    """By default everything: whoever has the command line has the database's password."""

    grants: Mapping[str, Role] = field(default_factory=lambda: {ALL: Role.ADMIN})  # by pattern

    def allows(self, name: str, role: Role = Role.VIEWER) -> bool:
        return any(own.covers(role) and fnmatchcase(name, pattern) for pattern, own in self.grants.items())

    def allows_all(self, role: Role = Role.VIEWER) -> bool:
        return ALL in self.grants and self.grants[ALL].covers(role)

    def allows_some(self, role: Role) -> bool:
        return any(own.covers(role) for own in self.grants.values())

    def require(self, name: str | None, role: Role = Role.VIEWER) -> None:
        """None stands for what does not exist."""
        if name is None or not self.allows(name):
            raise NotFound("there is nothing here")
        if not self.allows(name, role):
            raise Forbidden(f"this needs the role {role} for {name}")


def without_names(report: Any, hidden: Collection[str]) -> Any:
    if isinstance(report, dict):
        return {key: without_names(part, hidden) for key, part in report.items()}
    if isinstance(report, list):
        return [without_names(part, hidden) for part in report]
    if type(report) is str:
        return _NAMED.sub(lambda name: "***" if name[0] in hidden else name[0], report)
    return report
