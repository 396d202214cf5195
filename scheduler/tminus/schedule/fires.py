"""Turns the fires that are due into duties and queued runs: each once, whichever service comes first."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import lru_cache
from itertools import batched, islice
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, insert, select, update

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import State
from tminus.schedule import alerts
from tminus.schedule.policy import Schedule
from tminus.store import duties
from tminus.store.duties import Outcome, same_duty
from tminus.store.runs import SCHEDULER
from tminus.store.tables import duty, handler, run

GRACE = timedelta(seconds=60)  # a fire that is later than this was missed; a takeover is quicker
MOST_MISSED = 10_000
_HANDLERS_A_PASS = 200
_ASK_AGAIN = timedelta(hours=1)
_ADVANCE = update(handler).where(handler.c.name == bindparam("same_name"))


@dataclass(frozen=True)
class _Fire:
    handler: Any
    day: date
    planned_at: datetime
    skipped: str | None  # why

    @property
    def slot(self) -> str:
        return schedule_of(self.handler).slot(self.day, self.planned_at)


def schedule_of(row: Any) -> Schedule:
    return _decoded(row.schedule)


@lru_cache(4096)
def _decoded(text: str) -> Schedule:
    return msgspec.json.decode(text, type=Schedule)


def fire_due(connection: Connection, now: datetime) -> None:
    due = select(handler).where(handler.c.next_fire <= now).order_by(handler.c.next_fire, handler.c.name)
    fire(connection, connection.execute(due.limit(_HANDLERS_A_PASS)).all(), now)


def fire(connection: Connection, handlers: Sequence[Any], now: datetime) -> None:
    fires, advances = list[_Fire](), []
    for row in handlers:
        schedule, cursor = schedule_of(row), row.fired_until
        try:
            for cursor, found in _due(row, schedule, now):  # noqa: B007 (it is used below)
                fires += found
            cursor = max(cursor, now)
            following = _next_fire(schedule, cursor)
        except UsageError as error:  # the cursor stays, so the dates come once the calendar has them
            alerts.cannot_fire(connection, row.name, str(error), now)
            following = now + _ASK_AGAIN
        advances.append({"same_name": row.name, "fired_until": cursor, "next_fire": following})
    for some in batched(fires, 500, strict=False):
        _record(connection, some, now)
    if advances:
        connection.execute(_ADVANCE, advances)


def _next_fire(schedule: Schedule, after: datetime) -> datetime | None:
    try:
        return schedule.next_after(after)
    except UsageError:
        return after + _ASK_AGAIN  # it is no fault until that year has come


def _due(row: Any, schedule: Schedule, now: datetime) -> Iterator[tuple[datetime, list[_Fire]]]:
    if schedule.is_by_time and row.pause:
        return
    due = schedule.fires(row.fired_until, now)
    if schedule.is_by_time and len(due := list(islice(due, MOST_MISSED + 1))) > MOST_MISSED:  # type: ignore[assignment]
        first, last = next(iter(due)), schedule.latest_due(now)
        why = (
            f"over {MOST_MISSED:,} fires from here to {last.isoformat()} were missed, and only the last runs"
        )
        yield first, [_Fire(row, schedule.business_date(first), first, why)]
        due = iter([last])
    for planned_at in due:
        why_not = _reason_to_skip(row, schedule, planned_at, now)
        yield planned_at, [_Fire(row, day, planned_at, why_not) for day in schedule.dates_of(planned_at)]


def _reason_to_skip(row: Any, schedule: Schedule, planned_at: datetime, now: datetime) -> str | None:
    is_backfill = schedule.start and planned_at < row.known_since
    if row.pause and not is_backfill:
        return str(row.pause)
    if schedule.catch_up == "all" or is_backfill or now - planned_at <= GRACE:
        return None
    if schedule.catch_up == "latest" and not schedule.next_after(planned_at, now):
        return None
    return f"the fire was missed, and catch_up is {schedule.catch_up!r}"


def _record(connection: Connection, fires: Sequence[_Fire], now: datetime) -> None:
    names, slots = {fire.handler.name for fire in fires}, {fire.slot for fire in fires}
    known: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for row in connection.execute(select(duty).where(duty.c.name.in_(names), duty.c.slot.in_(slots))):
        known[row.name, row.slot][row.member] = row
    new_duties, new_runs, seen = list[Json](), list[Json](), set()
    for fire in fires:
        name, schedule = fire.handler.name, schedule_of(fire.handler)
        earlier = known[name, fire.slot]
        if (name, fire.slot) in seen or any(row.is_fired for row in earlier.values()):
            continue
        seen.add((name, fire.slot))
        is_watched = not fire.skipped and fire.planned_at >= fire.handler.known_since
        owed = {
            "is_fired": True,
            "is_late": False,
            "outcome": Outcome.SKIPPED if fire.skipped else Outcome.OPEN,
            "due_by": schedule.due_by(fire.planned_at) if is_watched else None,
        }
        for member in schedule.members_given(sorted(earlier)):
            request = schedule.request(name, fire.day, fire.planned_at, SCHEDULER, member)
            state, message = (State.SKIPPED, fire.skipped) if fire.skipped else (State.QUEUED, None)
            if by_hand := earlier.get(member):
                if by_hand.outcome != Outcome.OPEN:
                    state, message = State.REFUSED, f"it was {by_hand.outcome.lower()} before its fire"
                changes = owed if by_hand.outcome == Outcome.OPEN else {"is_fired": True}
                connection.execute(update(duty).where(same_duty(duty, request)), changes)
            else:
                new_duties.append(duties.new(request, schedule.after, **owed))
            is_queued = state == State.QUEUED
            when = {
                "not_before": fire.planned_at if is_queued else None,
                "ended_at": None if is_queued else now,
            }
            new_runs.append(
                request.values()
                | {"fire": fire.slot, "state": state, "message": message, "is_once": True}
                | when
            )
    for table, rows in ((duty, new_duties), (run, new_runs)):
        if rows:
            connection.execute(insert(table), rows)
