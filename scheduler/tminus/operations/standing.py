"""How each handler stands with each business date."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, or_, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import State
from tminus.schedule import roster
from tminus.schedule.policy import Schedule, label_of
from tminus.schedule.progress import command_for, most_telling, progress
from tminus.store import runs
from tminus.store.duties import Outcome, is_by_time
from tminus.store.staleness import is_account, renewal
from tminus.store.tables import duty, run

MISSING = "MISSING"  # its fire is past, and no run has come of it
_GAPS_WITHIN = timedelta(days=366)
_FIRING = timedelta(seconds=5)  # a service may be at it
_MOST_UNDONE = 10_000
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
_IS_NOTABLE = (duty.c.outcome != Outcome.DONE) | duty.c.stale.is_not(None)


def standings(
    connection: Connection,
    schedules: Mapping[str, Schedule],
    known: Mapping[str, Any],
    now: datetime,
    which: ColumnElement[bool],
) -> dict[str, dict[date, Json]]:
    """`known` is the roster. Dates whose fire no service has seen come besides the duties asked for."""
    keys = duty.c["business_date", "name", "outcome"]
    tallies: dict[str, dict[date, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    lines: Any = connection.execute(select(*keys, func.count()).where(which).group_by(*keys))
    for day, name, outcome, count in lines:
        tallies[name][day][outcome] = count
    latest_first = duty.c.slot.concat("").desc()  # the bare column would draw SQLite to the wrong index
    query = select(duty).where(which, _IS_NOTABLE).order_by(latest_first, duty.c.member)
    notable = connection.execute(query.limit(_MOST_UNDONE)).all()
    slots = batched({(each.name, each.slot) for each in notable}, 200, strict=False)
    theirs = (or_(*((run.c.name == name) & (run.c.slot == slot) for name, slot in some)) for some in slots)
    owed, tried = _by_name(notable), _by_name([row for each in theirs for row in runs.find(connection, each)])
    is_any_new = any(name not in known and not each.is_manual for name, each in schedules.items())
    by_hand = roster.by_hand_since(connection, now) if is_any_new else {}
    found = {}
    for name, schedule in schedules.items():
        row = known.get(name)
        found[name] = _recorded(
            name, schedule, row, now, tallies[name], owed[name], most_telling(tried[name])
        )
        with suppress(UsageError):  # a calendar has no data, which is among the problems
            found[name] = _unrecorded(schedule, row, by_hand.get(name), now) | found[name]
    return found


def _by_name(rows: Sequence[Any]) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for row in rows:
        found[row.name].append(row)
    return found


def entry(day: date, state: str, **values: Any) -> Json:
    plain: Json = {"done": 0, "total": 1, "progress": None, "is_late": False, "undone": [], "stale": None}
    return {"business_date": day, "state": state} | plain | values


def _recorded(
    name: str,
    schedule: Schedule,
    row: Any,
    now: datetime,
    tallies: dict[date, dict[str, int]],
    rows: list[Any],
    latest: dict[tuple[str, str], Any],
) -> dict[date, Json]:
    by_date: dict[date, list[Any]] = defaultdict(list)
    for each in rows:
        by_date[each.business_date].append(each)
    dates = {}
    for day, tally in tallies.items():
        undone = [each for each in by_date[day] if each.outcome != Outcome.DONE]
        details = [undone_of(each, latest.get((each.slot, each.member))) for each in undone]
        done, total = tally.get(Outcome.DONE, 0), sum(tally.values())
        dates[day] = found = entry(day, _state(tally, details), done=done, total=total, undone=details)
        found["is_late"] = any(_is_late(each, now) for each in undone) and not (row and row.pause)
        if total > 1:
            member = undone[0].member if undone else schedule.members[0]
            kind = "runs" if schedule.is_by_time else "accounts" if is_account(member) else "shards"
            found["progress"] = progress(done, total, kind, [each["label"] for each in details])
        if stale := [each for each in by_date[day] if each.stale]:
            command = renewal(name, day, stale[0].stale, [each.member for each in stale])
            found["stale"] = {"business_date": day, "reason": stale[0].stale, "command": command}
    return dates


def undone_of(owed: Any, latest: Any) -> Json:
    is_unanswered = latest is None or latest.state in (State.COMPLETED, State.REFUSED)  # for another instance
    return {
        "label": " ".join(filter(None, (owed.slot * is_by_time(owed.slot), label_of(owed.member)))),
        "state": owed.outcome if owed.outcome != Outcome.OPEN else MISSING if is_unanswered else latest.state,
        "at": owed.slot if is_by_time(owed.slot) else None,
        "run_id": latest and latest.id,
        "message": _cause(latest),
        "next_attempt": latest.not_before
        if latest and latest.state in (State.WAITING, State.RETRYING)
        else None,
        "command": command_for("run", owed),
    }


def _cause(latest: Any) -> str:
    if latest is None or latest.state == State.RUNNING:
        return ""
    if latest.state == State.WAITING and not latest.not_before:  # it ran in somebody's foreground
        return f"{latest.message}; nothing looks again, unless you queue it: {command_for('trigger', latest)}"
    return latest.message or ""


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
    schedule: Schedule, row: Any, by_hand_since: datetime | None, now: datetime
) -> dict[date, Json]:
    """The dates whose fires no service has seen: since it went down, or since the runs by hand began."""
    since = row.fired_until if row else by_hand_since
    is_caught_up = row and (row.pause or (row.next_fire and row.next_fire > now))
    if since is None or schedule.is_by_time or is_caught_up:
        return {}
    return {
        day: entry(day, MISSING, is_late=bool((due_by := schedule.due_by(fire)) and due_by <= now))
        for fire in schedule.fires(max(since, now - _GAPS_WITHIN), now - _FIRING)
        for day in schedule.dates_of(fire)
    }
