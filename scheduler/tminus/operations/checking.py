"""`tminus check`: finds by day what would fail at night."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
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
from tminus.runners import broker
from tminus.schedule import workers
from tminus.schedule.outlook import calendar_troubles
from tminus.schedule.policy import Schedule
from tminus.store.repository import DEFAULT


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    message: str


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
    schedules = {
        name: found.schedule for name, found in plugins.handlers.items() if name not in plugins.refused
    }
    yield from (Finding("calendar", False, trouble) for trouble in calendar_troubles(schedules, now))
    for name, schedule in schedules.items():
        yield attempt(f"handler {name}", partial(_next_fire, schedule, now))


def attempt(subject: str, work: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, work())
    except (TminusError, OSError) as error:
        return Finding(subject, False, mask(describe(error)))


def _broker(desk: Desk) -> str:
    with broker.connected(desk.repository.settings) as connection:
        return f"{connection.as_uri()}, with {len(desk.repository.db.read(workers.listed))} workers"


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
