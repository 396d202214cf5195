"""One handler: its schedule, its dates, and what a run would replace."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select, union

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import Purpose, State
from tminus.operations import board
from tminus.operations.desk import Desk, has_parameters, screened
from tminus.operations.orders import Order, refuse_slips, requests_for
from tminus.operations.overview import describe
from tminus.operations.standing import undone_of
from tminus.schedule import roster
from tminus.schedule.policy import Schedule, parameters_of
from tminus.schedule.progress import latest_runs
from tminus.store import rejects
from tminus.store.duties import Outcome
from tminus.store.history import IS_LATEST
from tminus.store.tables import duty, execution, instance, run

_NEXT_FIRES = 5
_CHART_DAYS = 30
_MOST_DUTIES = 1000


def listed(desk: Desk) -> list[Json]:
    known, now = desk.repository.db.read(roster.rows), datetime.now(UTC)
    schedules = board.schedules_of(desk, known).items()
    return [
        _described(desk, name, each, known.get(name), now) for name, each in schedules if not each.is_a_job
    ]


def page(desk: Desk, name: str) -> Json:
    def read(connection: Connection) -> Json:
        schedules, now = board.schedules_of(desk, known := roster.rows(connection)), datetime.now(UTC)
        desk.access.require(name if name in schedules else None)
        schedule, coded = schedules[name], desk.plugins.handlers.get(name)
        return _described(desk, name, schedule, known.get(name), now) | {
            "is_a_job": schedule.is_a_job,
            "cron_in_code": coded and coded.schedule.cron,
            "accounts": len(schedule.accounts),
            "needed_by": [other for other, each in schedules.items() if name in each.after],
            "next_fires": [] if name in known and known[name].pause else _next_fires(schedule, now),
            "latest_date": None if schedule.is_a_job else _latest_date(schedule, now),
            "figures": _figures(desk, connection, name),
        }

    return desk.repository.db.read(read)


@screened
def day(desk: Desk, name: str, business_date: date) -> Json:
    """A line for each account, or for each fire of that date; those that are not done come first."""

    def read(connection: Connection) -> Json:
        schedules = board.schedules_of(desk, known := roster.rows(connection))
        desk.access.require(name if name in schedules else None)
        cells = board.cells_of(desk, connection, {name: schedules[name]}, known, [], [(name, business_date)])
        owed = select(duty).filter_by(name=name, business_date=business_date).limit(_MOST_DUTIES)
        rows = connection.execute(
            owed.order_by(duty.c.outcome == Outcome.DONE, duty.c.slot, duty.c.member)
        ).all()
        latest = latest_runs(connection, (run.c.name == name) & (run.c.business_date == business_date))
        lines = [_duty(row, latest.get((row.slot, row.member))) for row in rows]
        cell = cells[name].get(business_date) or {"mark": board.Mark.NONE}
        return {"name": name, "business_date": business_date, **cell, "duties": lines}

    return desk.repository.db.read(read)


def plan(desk: Desk, order: Order) -> list[Json]:
    """For each date, how many runs it takes, and what is loaded now."""
    desk.access.require(order.name)
    asked = replace(order, reason=order.reason or "not given yet")
    dates: dict[date | None, Json] = {}
    refuse_slips(desk, order, handler := desk.handler(order.name))
    for request in requests_for(desk, asked, handler):
        blank = {"business_date": request.business_date, "runs": 0, "complete": 0, "rows": 0, "mended": 0}
        dates.setdefault(request.business_date, blank)["runs"] += 1
    known = [each for each in dates if each]
    launched = select(execution.c.job_instance_id).where(
        execution.c.name == order.name, execution.c.day.in_(known)
    )
    named = (
        select(instance.c.job_instance_id)
        .filter_by(job_name=order.name)
        .where(instance.c.business_date.in_(known))
    )
    launched, named = launched.correlate(None), named.correlate(None)
    columns = (
        *instance.c["state", "parameters", "job_name", "job_key"],
        *execution.c["day", "written_count", "purpose"],
    )
    query = select(*columns).where(IS_LATEST, instance.c.job_instance_id.in_(union(launched, named)))
    for row in desk.repository.db.read(lambda connection: connection.execute(query).all()):
        if has_parameters(row, order.parameters):
            dates[row.day]["complete"] += row.state == State.COMPLETED
            dates[row.day]["rows"] += row.written_count
            if row.purpose != Purpose.LOAD:  # which spares most instances the look
                dates[row.day]["mended"] += rejects.count_applied(desk.repository, row.job_name, row.job_key)
    return list(dates.values())


def _described(desk: Desk, name: str, schedule: Schedule, row: Any, now: datetime) -> Json:
    return describe(name, schedule, row, now) | {"after": list(filter(desk.access.allows, schedule.after))}


def _duty(owed: Any, latest: Any) -> Json:
    line = undone_of(owed, latest)
    state = State.COMPLETED if owed.outcome == Outcome.DONE else line["state"]
    which = {"parameters": parameters_of(owed.member) if owed.member else {}}
    return line | which | {"state": state}


def _next_fires(schedule: Schedule, now: datetime) -> list[Json]:
    fires: list[Json] = []
    with suppress(UsageError):  # the calendar ends
        while len(fires) < _NEXT_FIRES and (fire := schedule.next_after(fires[-1]["at"] if fires else now)):
            fires.append({"at": fire, "dates": schedule.dates_of(fire)})
    return fires


def _latest_date(schedule: Schedule, now: datetime) -> date | None:
    with suppress(UsageError):
        return schedule.business_date(schedule.latest_due(now))
    return None


def _figures(desk: Desk, connection: Connection, name: str) -> list[Json]:
    """Rows and seconds by date, over the latest execution of each instance."""
    newest = select(duty.c.business_date).where(duty.c.name == name, duty.c.business_date.is_not(None))
    if not (last := connection.scalar(newest.order_by(duty.c.slot.desc()).limit(1))):
        return []
    days = [last - timedelta(back) for back in reversed(range(_CHART_DAYS))]
    spring = desk.repository.spring.execution.c
    query = select(execution.c.day, execution.c.written_count, spring.start_time, spring.end_time).where(
        execution.c.day.in_(days),
        execution.c.name == name,
        IS_LATEST,
        spring.job_execution_id == execution.c.job_execution_id,
    )
    rows, seconds = defaultdict[date, int](int), defaultdict[date, float](float)
    for each, written, start, end in connection.execute(query):
        rows[each] += written
        seconds[each] += (end - start).total_seconds() if end else 0
    return [{"business_date": each, "rows": rows[each], "seconds": round(seconds[each], 2)} for each in days]
