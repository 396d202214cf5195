"""Pauses, resumes and kills what the service runs, and gives up a date that it owes."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from tminus.core.accounting import Json
from tminus.core.errors import Refused, UsageError
from tminus.core.status import State
from tminus.operations.desk import Desk, Subject, checked_reason
from tminus.operations.orders import matching
from tminus.runners.cutting import cut
from tminus.schedule import alerts, endings, roster
from tminus.schedule.handlers import Handler
from tminus.schedule.policy import parameters_of
from tminus.store import runs
from tminus.store.duties import Outcome, same_duty
from tminus.store.eviction import evict_dead_owners
from tminus.store.executions import storable
from tminus.store.tables import duty, run


def pause(desk: Desk, name: str, reason: str | None) -> None:
    _set_pause(desk, name, _by("paused", desk, reason))
    desk.record("pause", name, None, reason)


def resume(desk: Desk, name: str) -> None:
    _set_pause(desk, name, None)
    desk.record("resume", name, None)


def set_cron(desk: Desk, name: str, cron: str | None, reason: str | None) -> None:
    """In place of the code's schedule, which None puts back."""
    handler, note, now = _scheduled(desk, name), _by("set", desk, reason), datetime.now(UTC)
    if cron is not None and not (
        0 < len(cron) <= 200 and roster.with_cron(handler.schedule, cron).next_tick(now)
    ):
        raise UsageError("give a cron of up to 200 characters that fires again; to stop the fires, pause it")
    runs.in_turn(desk.repository, lambda c: roster.set_cron(c, name, handler.schedule, cron, note, now))
    desk.record("set schedule" if cron else "reset schedule", name, None, cron, reason)


def _scheduled(desk: Desk, name: str) -> Handler:
    if (handler := desk.plugins.handler(name)).is_a_job:
        raise UsageError(f"{name} is a job, and has no schedule; name its handler")
    return handler


def _set_pause(desk: Desk, name: str, note: str | None) -> None:
    # One whose plugin is broken can be paused too.
    if name not in desk.repository.db.read(roster.rows):
        handler = _scheduled(desk, name)
        runs.in_turn(
            desk.repository, lambda c: roster.sync(c, {name: handler.schedule}, False, datetime.now(UTC))
        )
    if not runs.in_turn(desk.repository, lambda c: roster.set_pause(c, name, note, datetime.now(UTC))):
        raise Refused(f"{name} is {'already' if note else 'not'} paused")


def kill(desk: Desk, subject: Subject, reason: str | None) -> list[Json]:
    """Ends the runs that are under way. With a date, also those of that date that wait."""
    repository, why = desk.repository, _by("killed", desk, reason)
    evict_dead_owners(repository)
    which = _runs_of(desk, subject)

    def picked(connection: Connection, state: ColumnElement[bool]) -> list[Any]:
        found = runs.find(connection, which, state)
        return [row for row in found if matching([row.member], subject.parameters)]

    def end_those_at_rest(connection: Connection) -> list[Any]:
        at_rest = picked(connection, run.c.not_before.is_not(None) | (run.c.state == State.INTERRUPTED))
        for row in at_rest:
            endings.cancel(connection, row, State.KILLED, why, datetime.now(UTC))
        return at_rest

    # First those under way: on SQLite one of them may hold the write lock.
    killed = repository.db.read(lambda connection: picked(connection, run.c.state == State.RUNNING))
    for row in killed:
        cut(repository, row, State.KILLED, why, {})
    if subject.date or subject.execution_id is not None or not killed:
        if not (subject.date or killed or subject.execution_id):
            which &= run.c.business_date.is_(None)
        killed += runs.in_turn(repository, end_those_at_rest)
        for row in repository.db.read(lambda connection: picked(connection, run.c.state == State.RUNNING)):
            cut(repository, row, State.KILLED, why, {})  # it started meanwhile
            killed.append(row)
    if not killed:
        hint = "; for a run that waits, give --date" * (not subject.date and subject.execution_id is None)
        whose = subject.name if subject.execution_id is None else f"execution {subject.name}"
        raise Refused(f"{whose} has no run under way{f' for {subject.date}' if subject.date else ''}{hint}")
    ended = repository.db.read(lambda c: runs.find(c, run.c.id.in_([row.id for row in killed])))
    for row in ended:
        desk.record("kill", row.name, row.business_date, f"run {row.id}", reason)
    return [
        {"run_id": row.id, "name": row.name, "business_date": row.business_date}
        | {**parameters_of(row.member), "status": row.state}
        for row in ended
    ]


def kill_run(desk: Desk, row: Any, reason: str | None) -> None:
    """This run alone, be it under way or in the queue."""
    why = _by("killed", desk, reason)

    def cancel_if_at_rest(connection: Connection) -> Any:
        [now] = runs.find(connection, run.c.id == row.id)
        if now.not_before or now.state == State.INTERRUPTED:
            endings.cancel(connection, now, State.KILLED, why, datetime.now(UTC))
        elif now.state != State.RUNNING:
            raise Refused(f"run {row.id} has ended, as {now.state}")
        return now

    # On SQLite one that is under way may hold the write lock.
    found = row if row.state == State.RUNNING else runs.in_turn(desk.repository, cancel_if_at_rest)
    if found.state == State.RUNNING:
        cut(desk.repository, found, State.KILLED, why, {})
    desk.record("kill", row.name, row.business_date, f"run {row.id}", reason)


def _runs_of(desk: Desk, subject: Subject) -> ColumnElement[bool]:
    if subject.execution_id is not None:
        return run.c.id == (desk.execution(subject).run_id or 0)
    if not desk.repository.db.read(
        lambda c: c.scalar(select(run.c.id).filter_by(name=subject.name).limit(1))
    ):
        desk.plugins.handler(subject.name)  # is the name wrong?
    named = run.c.name == subject.name
    return named & (run.c.business_date == desk.date(subject.name, subject.date)) if subject.date else named


def give_up(desk: Desk, which: ColumnElement[bool], parameters: dict[str, str], reason: str | None) -> int:
    """Nothing waits for these duties any more. Returns how many there were."""
    why = _by("abandoned", desk, reason)

    def close(connection: Connection) -> int:
        now, found = datetime.now(UTC), connection.execute(select(duty).where(which)).all()
        owed = [row for row in found if row.outcome == Outcome.OPEN and matching([row.member], parameters)]
        for row in owed:
            for running in runs.find(connection, same_duty(run, row), run.c.state == State.RUNNING):
                raise Refused(f"{row.name} {row.slot} is running, as run {running.id}; first kill it")
            runs.close(connection, same_duty(run, row), State.REFUSED, why, now)
            endings.close_duty(connection, row, Outcome.ABANDONED, why, now)
            alerts.recover_if_done(connection, row, now, f"is closed: {why}")
        return len(owed)

    return runs.in_turn(desk.repository, close)


def _by(verb: str, desk: Desk, reason: str | None) -> str:
    return storable(f"{verb} by {desk.user}" + (f": {reason}" if (reason := checked_reason(reason)) else ""))
