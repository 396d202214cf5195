"""What `status` reports: each handler's recent dates, gaps and next fire, and what needs a person."""

from collections import defaultdict
from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import Connection, func, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import State
from tminus.operations.desk import Desk
from tminus.runners.cutting import SERVICE
from tminus.schedule import roster
from tminus.schedule.dates import DateRule
from tminus.schedule.fires import schedule_of
from tminus.schedule.outlook import calendar_troubles
from tminus.schedule.policy import Schedule, label_of
from tminus.schedule.progress import command_for, latest_runs, progress
from tminus.store import history, outbox
from tminus.store.duties import Outcome, is_by_time
from tminus.store.eviction import evict_dead_owners
from tminus.store.staleness import is_account, renewal
from tminus.store.tables import alert, duty, owner, run

MISSING = "MISSING"  # its fire is past, and no run has come of it
_GAPS_WITHIN = timedelta(days=366)
_FIRING = timedelta(seconds=5)  # a service may be at it
_MOST_UNDONE = 1000
# A date has the first state that any of its accounts has.
_PRESSING = (
    State.FAILED,
    State.KILLED,
    State.STOPPED,
    State.RUNNING,
    State.RETRYING,
    State.WAITING,
    State.HELD,
)


def status(desk: Desk, name: str | None, limit: int) -> Json:
    repository, plugins, now = desk.repository, desk.plugins, datetime.now(UTC)
    evict_dead_owners(repository)
    days, known = history.days(repository, name, limit), repository.db.read(roster.rows)
    schedules = {key: schedule_of(row) for key, row in known.items() if plugins.problems and not row.gone_at}
    schedules |= {
        key: found.schedule for key, found in plugins.handlers.items() if key not in plugins.refused
    }
    if name and not days and name not in schedules:
        plugins.handler(name)  # is the name wrong?
    schedules = {key: schedule for key, schedule in schedules.items() if name in (None, key)}

    def read(connection: Connection) -> Json:
        unsettled = outbox.find(connection, alert.c.is_open | alert.c.error.is_not(None))
        return {
            "services": services(connection),
            "handlers": [
                _handler(connection, key, schedule, known.get(key), limit, now)
                for key, schedule in schedules.items()
            ],
            "alerts": [
                {"kind": row.kind, "title": row.title, "details": row.details, "at": row.created_at}
                | {"is_sent": row.not_before is None, "error": row.error}
                for row in unsettled
                if name in (None, row.topic.split()[0])
            ],
        }

    return repository.db.read(read) | {
        "days": days,
        "failed_runs": [
            {"run_id": row.id, "name": row.name, "business_date": row.business_date, "message": row.message}
            for row in history.runs_that_failed_outside_a_job(repository, name, limit)
        ],
        "problems": [*plugins.problems, *calendar_troubles(schedules, now)],
    }


def services(connection: Connection) -> list[str]:
    """The host of each."""
    return list(connection.scalars(select(owner.c.host).filter_by(role=SERVICE)))


def _handler(
    connection: Connection, name: str, schedule: Schedule, row: Any, limit: int, now: datetime
) -> Json:
    dates = _recorded(connection, name, schedule, row, now)
    try:
        next_fire = None if row and row.pause else schedule.next_after(now)
        dates = _unrecorded(connection, name, schedule, row, now) | dates
    except UsageError:  # among the problems
        next_fire = None
    ordered = [dates[day] for day in sorted(dates, reverse=True)]
    gaps = [each for each in ordered if each["state"] not in (State.COMPLETED, State.ABANDONED)]
    return {
        "name": name,
        **{option: getattr(schedule, option) for option in ("cron", "every", "zone", "deadline", "after")},
        "business_date": str(DateRule(schedule.days_back)),
        "calendar": schedule.calendar and str(schedule.calendar),
        "paused": row and row.pause,
        "next_fire": next_fire,
        "dates": ordered[:limit],
        "gaps": [each["business_date"] for each in gaps],
        "late": [each["business_date"] for each in gaps if each["is_late"]],
        "stale": [each["stale"] for each in ordered if each["stale"]],
    }


def _entry(day: date, state: str, **values: Any) -> Json:
    plain: Json = {"done": 0, "total": 1, "progress": None, "is_late": False, "undone": [], "stale": None}
    return {"business_date": day, "state": state} | plain | values


def _recorded(
    connection: Connection, name: str, schedule: Schedule, row: Any, now: datetime
) -> dict[date, Json]:
    mine = (duty.c.name == name) & duty.c.business_date.is_not(None)
    tallies: dict[date, dict[str, int]] = defaultdict(dict)
    counts = select(duty.c.business_date, duty.c.outcome, func.count()).where(mine)
    for day, outcome, count in connection.execute(counts.group_by(duty.c.business_date, duty.c.outcome)):
        tallies[day][outcome] = count
    notable = select(duty).where(mine, (duty.c.outcome != Outcome.DONE) | duty.c.stale.is_not(None))
    rows = connection.execute(notable.order_by(duty.c.slot.desc(), duty.c.member).limit(_MOST_UNDONE)).all()
    latest = (
        latest_runs(connection, (run.c.name == name) & run.c.slot.in_({each.slot for each in rows}))
        if rows
        else {}
    )
    by_date: dict[date, list[Any]] = defaultdict(list)
    for each in rows:
        by_date[each.business_date].append(each)
    dates = {}
    for day, tally in tallies.items():
        undone = [each for each in by_date[day] if each.outcome != Outcome.DONE]
        details = [_undone(each, latest.get((each.slot, each.member))) for each in undone]
        done, total = tally.get(Outcome.DONE, 0), sum(tally.values())
        dates[day] = entry = _entry(day, _state(tally, details), done=done, total=total, undone=details)
        entry["is_late"] = any(_is_late(each, now) for each in undone) and not (row and row.pause)
        if total > 1:
            member = undone[0].member if undone else schedule.members[0]
            kind = "runs" if schedule.is_by_time else "accounts" if is_account(member) else "shards"
            entry["progress"] = progress(done, total, kind, [each["label"] for each in details])
        if stale := [each for each in by_date[day] if each.stale]:
            command = renewal(name, day, stale[0].stale, [each.member for each in stale])
            entry["stale"] = {"business_date": day, "reason": stale[0].stale, "command": command}
    return dates


def _undone(owed: Any, latest: Any) -> Json:
    is_unanswered = latest is None or latest.state in (State.COMPLETED, State.REFUSED)  # for another instance
    return {
        "label": " ".join(filter(None, (owed.slot * is_by_time(owed.slot), label_of(owed.member)))),
        "state": owed.outcome if owed.outcome != Outcome.OPEN else MISSING if is_unanswered else latest.state,
        "run_id": latest and latest.id,
        "message": (latest.message if latest and latest.state != State.RUNNING else None) or "",
        "next_attempt": latest.not_before
        if latest and latest.state in (State.WAITING, State.RETRYING)
        else None,
        "command": command_for("run", owed),
    }


def _state(tally: dict[str, int], undone: list[Json]) -> str:
    states = [each["state"] for each in undone if each["state"] not in Outcome]
    if states or Outcome.OPEN in tally:
        return next((state for state in _PRESSING if state in states), next(iter(states), MISSING))
    if Outcome.SKIPPED in tally and (
        Outcome.DONE not in tally or not any("T" in each["label"] for each in undone)
    ):
        return State.SKIPPED
    return State.ABANDONED if Outcome.ABANDONED in tally else State.COMPLETED


def _is_late(owed: Any, now: datetime) -> bool:
    return bool(owed.is_late or (owed.due_by and owed.due_by <= now))


def _unrecorded(
    connection: Connection, name: str, schedule: Schedule, row: Any, now: datetime
) -> dict[date, Json]:
    """The dates whose fires no service has seen: since it went down, or since the first run by hand."""
    since = (
        row.fired_until
        if row
        else connection.scalar(select(func.min(duty.c.planned_at)).filter_by(name=name))
    )
    if since is None or schedule.is_by_time or (row and row.pause):
        return {}
    return {
        day: _entry(day, MISSING, is_late=bool((due_by := schedule.due_by(fire)) and due_by <= now))
        for fire in schedule.fires(max(since, now - _GAPS_WITHIN), now - _FIRING)
        for day in schedule.dates_of(fire)
    }
