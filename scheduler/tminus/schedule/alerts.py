"""The scheduler's alerts: one for each event, with its cause and the command that mends it."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, func, select, update

from tminus.core.status import State
from tminus.schedule.progress import command_for, latest_runs, progress_of, subject_of
from tminus.store import duties, outbox
from tminus.store.duties import Outcome, same_slot
from tminus.store.outbox import Kind
from tminus.store.runs import request_of
from tminus.store.tables import alert, duty, handler, run

PLUGINS, CALENDARS = "(plugins)", "(calendars)"
_GATHERING = timedelta(minutes=10)  # at most, for the other accounts' runs
_VERBS = {Kind.FAILED: "failed", Kind.REJECTS: "has rejects", Kind.LATE: "is late", Kind.HELD: "is held"}


def failed(connection: Connection, row: Any, cause: str, now: datetime) -> None:
    if not (duties.is_by_time(row.slot) and _is_open(connection, row, Kind.FAILED)):
        command = command_for("run", row) + " --reload --reason TEXT" * request_of(row).reload
        _gather(connection, row, Kind.FAILED, f"{subject_of(row)}: {cause}. To run it again: {command}", now)


def rejected(connection: Connection, row: Any, count: int, now: datetime) -> None:
    detail = f"{subject_of(row)}: {count:,} rows were set aside. To see them: {command_for('rejects', row)}"
    _gather(connection, row, Kind.REJECTS, detail, now)


def held_too_long(connection: Connection, row: Any, reason: str, now: datetime) -> None:
    if not _is_open(connection, row, Kind.HELD):
        outbox.add(connection, _topic(row), Kind.HELD, _title(connection, row, Kind.HELD), [reason], now)


def send_if_gathered(connection: Connection, row: Any, now: datetime) -> None:
    """An alert about one account waits for the others, so as to name all that are in trouble."""
    if row.member and (gathering := _gathering(connection, row, now)):
        at_work = run.c.state.in_((State.QUEUED, State.RUNNING, State.RETRYING, State.INTERRUPTED))
        if not connection.scalar(select(run.c.id).where(same_slot(run, row), at_work).limit(1)):
            for found in gathering:
                outbox.extend(connection, found, _title(connection, row, found.kind), [], not_before=now)


def recover_if_done(connection: Connection, row: Any, now: datetime, how: str = "is complete") -> None:
    if not (troubles := outbox.open_ones(connection, _topic(row))):
        return
    undone = select(func.count()).select_from(duty).filter_by(name=row.name, outcome=Outcome.OPEN)
    if connection.scalar(undone.filter_by(slot=row.slot)):
        return
    if duties.is_by_time(row.slot):
        title, count = f"{row.name} works again", connection.scalar(undone.where(duty.c.slot < row.slot))
        details = [f"{count:,} earlier fires are not done; tminus status {row.name} lists them"] * bool(count)
    else:
        title, details = f"{row.name} {row.slot} {how}", []
    outbox.clear(connection, _topic(row))
    for found in _gathering(connection, row, now):
        outbox.change(connection, found.id, not_before=now)
    outbox.add(
        connection, _topic(row), Kind.RECOVERED, title, [f"Earlier: {troubles[-1].title}", *details], now
    )


def watch_deadlines(connection: Connection, now: datetime) -> None:
    overdue = connection.execute(select(duty).where(duty.c.due_by <= now).order_by("name", "slot")).all()
    if not overdue:
        return
    connection.execute(update(duty).where(duty.c.due_by <= now).values(due_by=None, is_late=True))
    paused = set(connection.scalars(select(handler.c.name).where(handler.c.pause.is_not(None))))
    for _slot, group in groupby(overdue, lambda row: (row.name, row.slot)):
        late = list(group)
        if late[0].name not in paused and not _is_open(connection, late[0], Kind.LATE):
            latest = latest_runs(connection, same_slot(run, late[0]))
            details = [
                f"{subject_of(row)}: {_state_of(latest.get((row.slot, row.member)))}. "
                f"To run it now: {command_for('run', row)}"
                for row in late
            ]
            outbox.add(
                connection, _topic(late[0]), Kind.LATE, _title(connection, late[0], Kind.LATE), details, now
            )


def keep_watch(
    connection: Connection, topic: str, problems: Mapping[str, str], fine: str, now: datetime
) -> None:
    """Tell of each problem once, by its title and details, and say when the last is gone."""
    told = {(row.title, *row.details): row.id for row in outbox.open_ones(connection, topic)}
    present = {(outbox.safe(title), outbox.safe(detail)) for detail, title in problems.items()}
    for title, detail in sorted(present - told.keys()):
        outbox.add(connection, topic, Kind.BROKEN, title, [detail], now)
    for key in told.keys() - present:
        outbox.change(connection, told[key], is_open=False)
    if told and not problems:
        outbox.add(connection, topic, Kind.RECOVERED, fine, [], now)


def cannot_fire(connection: Connection, name: str, cause: str, now: datetime) -> None:
    title = f"{name} cannot fire"
    if not outbox.find(
        connection,
        alert.c.topic == CALENDARS,
        alert.c.title == title,
        alert.c.created_at > now - timedelta(1),
    ):
        outbox.add(
            connection, CALENDARS, Kind.NOTICE, title, [f"{cause}. Once that is mended, it catches up."], now
        )


def handlers_are_gone(connection: Connection, names: Sequence[str], now: datetime) -> None:
    if names:
        details = [
            f"{name} is in no plugin any more. If it is back within 7 days, it catches up." for name in names
        ]
        title = f"{names[0]}{f' and {len(names) - 1} more' * (len(names) > 1)} will not fire again"
        outbox.add(connection, PLUGINS, Kind.NOTICE, title, details, now)


def _topic(row: Any) -> str:
    """A handler that fails each minute is one trouble."""
    return str(row.name) if duties.is_by_time(row.slot) else f"{row.name} {row.slot}"


def _title(connection: Connection, row: Any, kind: Kind) -> str:
    title = " ".join(filter(None, (row.name, row.slot, _VERBS[kind])))
    members = connection.execute(select(duty).where(same_slot(duty, row))).all() if row.member else ()
    return f"{title}: {progress_of(members)}" if members else title


def _is_open(connection: Connection, row: Any, kind: Kind) -> bool:
    return any(found.kind == kind for found in outbox.open_ones(connection, _topic(row)))


def _gathering(connection: Connection, row: Any, now: datetime) -> list[Any]:
    return outbox.find(
        connection, alert.c.topic == _topic(row), alert.c.not_before > now, alert.c.attempts == 0
    )


def _gather(connection: Connection, row: Any, kind: Kind, detail: str, now: datetime) -> None:
    title = _title(connection, row, kind)
    if found := [each for each in _gathering(connection, row, now) if each.kind == kind]:
        outbox.extend(connection, found[0], title, [detail])
    else:
        outbox.add(connection, _topic(row), kind, title, [detail], now, _GATHERING * bool(row.member))


def _state_of(row: Any) -> str:
    if row is None or (row.state == State.QUEUED and not row.attempts):
        return "it has not started"
    if row.state == State.RUNNING:
        return f"it is running, and at its last look {row.message}" if row.waits else "it is still running"
    return f"{row.state}: {row.message}"
