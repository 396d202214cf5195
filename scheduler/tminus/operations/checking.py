"""`tminus check`: finds by day what would fail at night."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial

from tminus.batch.job import Job
from tminus.batch.steps import JobStep, chunk_step_in
from tminus.core.errors import TminusError, UsageError, describe
from tminus.core.secrets import mask
from tminus.files.download import Download
from tminus.files.fetch import Fetch
from tminus.files.sources import open_source
from tminus.operations.desk import Desk
from tminus.reconcile.step import Reconcile
from tminus.runners import broker
from tminus.schedule import roster, workers
from tminus.schedule.outlook import calendar_troubles
from tminus.schedule.policy import Schedule
from tminus.store import history
from tminus.store.repository import DEFAULT
lazy from tminus.reconcile.work import try_ledger


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    message: str
    is_warning: bool = False

    @property
    def label(self) -> str:
        return "WARN" if self.is_warning else "ok" if self.ok else "FAILED"


def check(desk: Desk) -> Iterator[Finding]:
    settings, plugins, now = desk.repository.settings, desk.plugins, datetime.now(UTC)
    yield Finding("settings", True, settings.workspace)
    yield from (Finding("plugins", False, problem) for problem in plugins.problems)
    if not plugins.problems:
        yield Finding("plugins", True, f"{len(plugins.handlers)} handlers, {len(plugins.jobs)} jobs")
    databases, sources = {DEFAULT, *settings.databases}, set(settings.sources)
    for job in plugins.jobs.values():
        _note_names(job, databases, sources)
    for name in sorted(databases):
        yield attempt(f"database {name}", partial(_database, desk, name))
    for name in sorted(sources):
        yield attempt(f"source {name}", partial(_source, desk, name))
    if settings.broker_url:
        yield attempt("broker", partial(_broker, desk))
    yield from _left_behind(desk)
    yield from _sides(desk)
    known = {}
    with suppress(TminusError):  # it is among the findings
        known = desk.repository.db.write(roster.rows, 0, reading=True)
    schedules = {
        name: roster.in_force(found.schedule, known.get(name))
        for name, found in plugins.handlers.items()
        if name not in plugins.refused
    }
    yield from (Finding("calendar", False, trouble) for trouble in calendar_troubles(schedules, now))
    for name, schedule in schedules.items():
        if pause := known[name].pause if name in known else schedule.paused:
            yield Finding(f"handler {name}", True, pause, is_warning=True)
        else:
            yield attempt(f"handler {name}", partial(_next_fire, schedule, now))


def attempt(subject: str, work: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, work())
    except (TminusError, OSError) as error:
        return Finding(subject, False, mask(describe(error)))


def _left_behind(desk: Desk) -> Iterator[Finding]:
    old = desk.repository.settings.state_folder(".") / "tminus.db"
    with suppress(TminusError):
        is_elsewhere = old.exists() and desk.repository.db.backend.kind != "sqlite"
        if is_elsewhere and not history.executions(desk.repository, limit=1):
            cure = f"to bring the old along: tminus import sqlite {shlex.quote(str(old))}"
            yield Finding("history", True, f"there is none; {cure}", is_warning=True)


def _sides(desk: Desk) -> Iterator[Finding]:
    """Only a warning, as a table may yet be made. The statement's is made by its first load."""
    steps = ((job, step) for job in desk.plugins.jobs.values() for step in job.steps.values())
    for job, step in steps:
        if isinstance(step, Reconcile):
            found = attempt(f"job {job.name}", partial(try_ledger, step, job, desk.repository))
            yield replace(found, ok=True, is_warning=not found.ok)


def _broker(desk: Desk) -> str:
    with broker.connected(desk.repository.settings) as connection:
        address = connection.as_uri().replace("://:**@", "://")
        return f"{address}, with {len(desk.repository.db.read(workers.listed))} workers"


def _note_names(job: Job, databases: set[str], sources: set[str]) -> None:
    """One that a job names may be missing from the settings."""
    parts = list(job.listeners)
    for step in job.steps.values():
        databases.add(step.database_name)
        parts += step.listeners
        if isinstance(step, JobStep):
            _note_names(step.job, databases, sources)
        elif inner := chunk_step_in(step):
            databases.add(getattr(inner.input, "database", None) or DEFAULT)
            parts += [*inner.listeners, getattr(inner.input, "files", None)]
            if upload := getattr(inner.output, "upload", None):
                sources.add(upload.source)
    sources |= {part.source for part in parts if isinstance(part, Fetch | Download)}


def _database(desk: Desk, name: str) -> str:
    """One that jobs only read needs none of our tables, so only the repository's are looked at."""
    database = desk.repository.db if name == DEFAULT else desk.repository.unchecked_database(name)
    database.write(lambda connection: connection.exec_driver_sql("SELECT 1"), 0, reading=True)
    return database.address


def _source(desk: Desk, name: str) -> str:
    settings = desk.repository.settings
    if settings.source(name).url.startswith(("http:", "https:")) or any(
        name == other.jump for other in settings.sources.values()
    ):
        return "not tried by itself, as it is for a Download or is a jump host"
    with closing(open_source(name, desk.repository.settings, desk.repository.stop)) as source:
        source.list("")
        return source.address


def _next_fire(schedule: Schedule, now: datetime) -> str:
    if schedule.is_manual:
        return "by hand"
    if not (fire := schedule.next_after(now)):
        raise UsageError(f"the cron {schedule.cron!r} never fires again")
    dates = ", ".join(map(str, schedule.dates_of(fire))) or f"no date, as it starts with {schedule.start}"
    return f"next at {fire.isoformat(' ')}, for {dates}"
