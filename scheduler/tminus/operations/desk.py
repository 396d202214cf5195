"""What every operation works with: the workspace, its repository, and who is asking."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, Concatenate

from sqlalchemy import select

from tminus.core.errors import UsageError
from tminus.core.names import this_user
from tminus.operations.access import Access, without_names
from tminus.schedule.dates import parse_date
from tminus.store import history, tables, trail
from tminus.store.eviction import evict_dead_owners
from tminus.store.executions import instance_name
from tminus.store.repository import Repository
lazy from tminus.schedule import roster
lazy from tminus.schedule.handlers import Handler
lazy from tminus.schedule.timing import Timing
lazy from tminus.workspace.plugins import Plugins, load_plugins

_LONGEST_REASON = 2000


@dataclass(frozen=True)
class Subject:
    """An execution's number, or a name with a date and perhaps parameters."""

    name: str
    date: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, execution: Any) -> Subject:
        return cls(str(execution.job_execution_id))

    @property
    def execution_id(self) -> int | None:
        return int(self.name) if self.name.isascii() and self.name.isdigit() and len(self.name) < 19 else None


@dataclass
class Desk:
    repository: Repository
    user: str = field(default_factory=this_user)
    opened_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    access: Access = field(default_factory=Access)

    @cached_property
    def plugins(self) -> Plugins:
        return load_plugins(Path(self.repository.settings.workspace))

    def handler(self, name: str) -> Handler:
        """With the schedule that is in force."""
        found, stored = self.plugins.handler(name), select(tables.handler).filter_by(name=name)
        row = self.repository.db.read(lambda connection: connection.execute(stored).first())
        return replace(found, schedule=roster.in_force(found.schedule, row))

    def record(self, action: str, name: str | None, day: date | None, *details: object) -> None:
        """In the audit trail."""
        self.repository.db.write(lambda c: trail.record(c, self.user, action, name, day, *details))

    def date(self, name: str | None, text: str) -> date:
        def before_today(days: int) -> date:
            schedule = self.plugins.handler(name).schedule if name else Timing()
            return schedule.shift(schedule.day_of(datetime.now(UTC)), -days)

        return parse_date(text, before_today)

    def refuse_unknown(self, name: str) -> None:
        """One that has left the workspace is still known by its history."""
        if not history.days(self.repository, name, 1):
            self.plugins.handler(name)

    def executions(self, subject: Subject) -> list[Any]:
        """The execution of that number, or the latest of each instance with that name and date."""
        evict_dead_owners(self.repository)
        if (number := subject.execution_id) is not None:
            if subject.date:
                raise UsageError("give an execution's number, or a name and --date, but not both")
            if found := history.executions(self.repository, tables.execution.c.job_execution_id == number):
                return found
            raise UsageError(f"there is no execution {number}; tminus status lists them")
        day = self.date(subject.name, subject.date) if subject.date else None
        found = history.latest_executions(self.repository, subject.name, day)
        if not found:
            self.refuse_unknown(subject.name)
        return [row for row in found if has_parameters(row, subject.parameters)]

    def execution(self, subject: Subject) -> Any:
        found = self.executions(subject)
        if len(found) > 1:
            choices = ", ".join(f"{row.job_execution_id} ({name_of(row)})" for row in found[:10])
            raise UsageError(
                f"{subject.name} has {len(found)} instances on that date; name an execution: {choices}"
            )
        if not found:
            raise nothing_ran(subject)
        return found[0]

    def latest_attempt(self, subject: Subject) -> Any:
        """The last execution of the subject's instance."""
        of_instance = tables.execution.c.job_instance_id == self.execution(subject).job_instance_id
        return history.executions(self.repository, of_instance, limit=1)[0]


def screened[**Given, Report](
    operation: Callable[Concatenate[Desk, Given], Report],
) -> Callable[Concatenate[Desk, Given], Report]:
    """A run may wait for, or be made stale by, a handler that the user may not see."""

    @wraps(operation)
    def screen(desk: Desk, /, *arguments: Given.args, **options: Given.kwargs) -> Report:
        report = operation(desk, *arguments, **options)
        if not desk.access.allows_all():
            names = desk.repository.db.read(lambda c: c.scalars(select(tables.handler.c.name)).all())
            report = without_names(report, {name for name in names if not desk.access.allows(name)})
        return report

    return screen


def has_parameters(instance: Any, given: dict[str, str]) -> bool:
    """Those that do not identify it make no difference."""
    identity = json.loads(instance.parameters)
    return all(identity.get(name, value) == value for name, value in given.items())


def nothing_ran(subject: Subject) -> UsageError:
    if subject.date is None:
        return UsageError(f"say which date of {subject.name} you mean, with --date")
    return UsageError(
        f"{subject.name} has no execution for {subject.date}; tminus status {subject.name} lists its dates"
    )


def name_of(execution: Any) -> str:
    return instance_name(execution.job_name, json.loads(execution.parameters))


def checked_reason(reason: str | None, needed_by: str | None = None) -> str | None:
    if needed_by and not (reason and reason.strip()):
        raise UsageError(f"{needed_by} needs --reason TEXT, which the history keeps")
    if reason and len(reason) > _LONGEST_REASON:
        raise UsageError(f"a reason may have up to {_LONGEST_REASON} characters")
    return reason and reason.encode(errors="replace").decode()
