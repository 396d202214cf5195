"""The grid of handlers by business date, and what needs a person."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, func, or_, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import Purpose, State
from tminus.operations.access import Role
from tminus.operations.desk import Desk, screened
from tminus.operations.records import run_line
from tminus.operations.standing import MISSING, entry, standings
from tminus.schedule import roster, workers
from tminus.schedule.fires import schedule_of
from tminus.schedule.outlook import calendar_troubles
from tminus.schedule.policy import Schedule
from tminus.schedule.progress import latest_runs
from tminus.store.break_tables import IS_OPEN, OF_ITS_DAY, break_, reconciled
from tminus.store.checkpoints import Edition
from tminus.store.duties import Outcome
from tminus.store.history import IS_LATEST
from tminus.store.tables import alert, checkpoint, duty, execution, instance, run

DAYS = 14
HANDLERS = 100  # on a page
_MOST_OLD = 200
_MOST_TROUBLES = 50


class Mark(StrEnum):
    DONE = "done"
    RUNNING = "running"
    WAITING = "waiting"
    LATE = "late"
    FAILED = "failed"
    BREAKS = "breaks"
    REJECTS = "rejects"
    MISSING = "missing"
    SKIPPED = "skipped"
    HOLIDAY = "holiday"
    NONE = "none"


_MARKS: dict[str, Mark] = {
    State.COMPLETED: Mark.DONE,
    State.RUNNING: Mark.RUNNING,
    MISSING: Mark.MISSING,
    **dict.fromkeys((State.FAILED, State.KILLED, State.STOPPED), Mark.FAILED),
    **dict.fromkeys((State.SKIPPED, State.ABANDONED, State.REFUSED), Mark.SKIPPED),
}
_TROUBLES = (Mark.FAILED, Mark.LATE, Mark.MISSING, Mark.BREAKS, Mark.REJECTS)  # the gravest first


def mark_of(state: str) -> Mark:
    return _MARKS.get(state, Mark.WAITING)


def schedules_of(desk: Desk, known: dict[str, Any]) -> dict[str, Schedule]:
    """Those in force that the user may see. A handler whose plugin is broken keeps its last."""
    found = {name: handler.schedule for name, handler in desk.plugins.handlers.items()}
    found |= {name: schedule_of(row) for name, row in known.items() if not row.gone_at}
    return {name: found[name] for name in sorted(found) if desk.access.allows(name)}


@screened
def board(desk: Desk, until: date | None = None, page: int = 0) -> Json:
    now = datetime.now(UTC)

    def read(connection: Connection) -> Json:
        schedules = schedules_of(desk, known := roster.rows(connection))
        today = max((each.day_of(now) for each in schedules.values()), default=now.date())
        last = until or today - timedelta(all(each.days_back for each in schedules.values()))
        days = [last - timedelta(back) for back in reversed(range(DAYS))]
        cells = cells_of(desk, connection, schedules, known, days, _unsettled(connection, schedules))
        names = [name for name, each in schedules.items() if cells[name] or not each.is_a_job]
        troubles, at_work = list(_troubles(cells)), workers.listed(connection)
        return {
            "dates": days,
            "handlers": [
                {"name": name, "paused": bool(name in known and known[name].pause)}
                | {"cells": [cells[name].get(day) or _blank(schedules[name], day) for day in days]}
                for name in names[page * HANDLERS :][:HANDLERS]
            ],
            "has_more": len(names) > (page + 1) * HANDLERS,
            "troubles": sorted(troubles, key=_urgency)[:_MOST_TROUBLES],
            "undated_failures": (undated := _undated_failures(connection, schedules)),
            "trouble_count": len(troubles) + len(undated),
            "problems": _problems(desk, connection, schedules, at_work, now),
            "workers": at_work if desk.access.allows_all() else [],
        }

    return desk.repository.db.read(read)


def _unsettled(connection: Connection, names: Collection[str]) -> list[tuple[str, date]]:
    """The latest cells, of whatever age, that are owed or have open breaks."""
    owed = select(duty.c.name, duty.c.business_date).where(
        duty.c.name.in_(names), duty.c.outcome == Outcome.OPEN
    )
    found = {(name, day) for name, day in connection.execute(owed.distinct()) if day}
    broken = select(break_.c.business_date).distinct().where(IS_OPEN).order_by(break_.c.business_date.desc())
    found |= _open_breaks(connection, connection.scalars(broken.limit(_MOST_OLD)).all()).keys()
    return sorted((cell for cell in found if cell[0] in names), key=lambda cell: cell[1])[-_MOST_OLD:]


def cells_of(
    desk: Desk,
    connection: Connection,
    schedules: dict[str, Schedule],
    known: dict[str, Any],
    whole_days: list[date],
    singles: list[tuple[str, date]],
) -> dict[str, dict[date, Json]]:
    days = {*whole_days, *(day for _, day in singles)}
    others = (
        (duty.c.business_date == day) & (duty.c.name == name)
        for name, day in singles
        if day not in whole_days
    )
    which = or_(*[duty.c.business_date.in_(whole_days)] * bool(whole_days), *others)
    left = {Mark.REJECTS: _open_rejects(connection, days), Mark.BREAKS: _open_breaks(connection, days)}
    failed_reloads = _failed_reloads(desk, connection, days)

    def cell(name: str, standing: Json) -> Json:
        day, mark = standing["business_date"], mark_of(standing["state"])
        causes = (each for each in standing["undone"] if each["message"])
        cause = min(causes, key=lambda each: mark_of(each["state"]) != mark, default=None)
        found = {
            "business_date": day,
            "state": standing["state"],
            "done": standing["done"],
            "total": standing["total"],
        }
        found |= {
            "at": cause and cause["at"],
            "cause": cause and cause["message"],
            "stale": standing["stale"] and standing["stale"]["reason"],
        }
        found["execution_id"] = standing.get("execution_id")
        if mark in (Mark.WAITING, Mark.MISSING) and standing["is_late"]:
            mark = Mark.LATE
        for kind, counts in left.items() if mark == Mark.DONE else ():
            if (name, day) in counts:
                mark, (found["count"], found["execution_id"]) = kind, counts[name, day]
        if is_reload := standing["state"] == State.COMPLETED and (name, day) in failed_reloads:
            mark, found["cause"] = Mark.FAILED, failed_reloads[name, day]
        return found | {"mark": mark, "has_failed_reload": is_reload}

    found = standings(connection, schedules, known, datetime.now(UTC), which)
    for row in _without_a_run(connection, days):
        if row.name in found and row.day not in found[row.name]:
            found[row.name][row.day] = entry(row.day, row.state, execution_id=row.job_execution_id)
    return {name: {day: cell(name, each) for day, each in dates.items()} for name, dates in found.items()}


def _without_a_run(connection: Connection, days: Collection[date]) -> list[Any]:
    """Instances that Python has launched, the unfinished first."""
    query = select(execution.c.name, execution.c.day, execution.c.job_execution_id, instance.c.state)
    query = query.where(execution.c.run_id.is_(None), execution.c.day.in_(days), IS_LATEST)
    return sorted(connection.execute(query), key=lambda row: row.state == State.COMPLETED)


def _failed_reloads(
    desk: Desk, connection: Connection, days: Collection[date]
) -> dict[tuple[str, date], str]:
    """Their dates count as done, as the old rows stay."""
    spring = desk.repository.spring.execution.c
    query = select(execution.c.name, execution.c.day, spring.exit_message).where(
        execution.c.day.in_(days),
        execution.c.purpose == Purpose.RELOAD,
        IS_LATEST,
        spring.job_execution_id == execution.c.job_execution_id,
        spring.status == State.FAILED,
    )
    return {(name, day): message for name, day, message in connection.execute(query)}


def _undated_failures(connection: Connection, names: Collection[str]) -> list[Json]:
    owed = select(duty.c.name).where(duty.c.business_date.is_(None), duty.c.outcome == Outcome.OPEN)
    return [
        run_line(row)
        for name in sorted(set(connection.scalars(owed)) & set(names))
        for row in latest_runs(connection, (run.c.name == name) & (run.c.slot == "")).values()
        if mark_of(row.state) == Mark.FAILED
    ]


def _blank(schedule: Schedule, day: date) -> Json:
    with suppress(UsageError):
        if schedule.calendar and not schedule.calendar.is_working_day(day):
            return {"business_date": day, "mark": Mark.HOLIDAY}
    return {"business_date": day, "mark": Mark.NONE}


def _troubles(cells: dict[str, dict[date, Json]]) -> Iterator[Json]:
    for name, dates in cells.items():
        yield from (
            {"name": name, **cell} for cell in dates.values() if cell["mark"] in _TROUBLES or cell["stale"]
        )


def _urgency(trouble: Json) -> tuple[int, int]:
    rank = _TROUBLES.index(trouble["mark"]) if trouble["mark"] in _TROUBLES else len(_TROUBLES)
    return rank, -trouble["business_date"].toordinal()


def _open_breaks(connection: Connection, days: Collection[date]) -> dict[tuple[str, date], tuple[int, int]]:
    count = select(func.count()).where(OF_ITS_DAY, IS_OPEN).scalar_subquery()
    of_days = reconciled.c.business_date.in_(days) & (
        reconciled.c.job_instance_id == instance.c.job_instance_id
    )
    return _by_cell(connection, count, of_days)


def _open_rejects(connection: Connection, days: Collection[date]) -> dict[tuple[str, date], tuple[int, int]]:
    own = (checkpoint.c.job_name == instance.c.job_name) & (checkpoint.c.job_key == instance.c.job_key)
    count = select(func.sum(checkpoint.c.rejected_count - checkpoint.c.dismissed_count))
    count = count.where(own, checkpoint.c.state == Edition.LIVE)
    had_some = (execution.c.rejected_count > 0) & execution.c.day.in_(days)
    return _by_cell(connection, count.scalar_subquery(), had_some)


def _by_cell(connection: Connection, count: Any, condition: Any) -> dict[tuple[str, date], tuple[int, int]]:
    """The sum over a cell's instances, and the latest execution of one that has some."""
    query = select(execution.c.name, execution.c.day, execution.c.job_execution_id, count).where(
        condition, IS_LATEST
    )
    found: dict[tuple[str, date], tuple[int, int]] = {}
    for name, day, number, its_count in connection.execute(query):
        if its_count:
            found[name, day] = found.get((name, day), (0, 0))[0] + int(its_count), number
    return found


def _problems(
    desk: Desk, connection: Connection, schedules: dict[str, Schedule], at_work: list[Json], now: datetime
) -> list[str]:
    """A broken plugin or a failed alert may name any handler."""
    found = list(calendar_troubles(schedules, now))
    if desk.repository.settings.broker_url:
        found += workers.troubles(at_work, schedules)
    if desk.access.allows_all(Role.VIEWER):
        unsent = select(alert.c.error).where(alert.c.not_before.is_not(None), alert.c.error.is_not(None))
        found += desk.plugins.problems
        found += [f"an alert is not sent: {error}" for error in connection.scalars(unsent.limit(1))]
    return found
