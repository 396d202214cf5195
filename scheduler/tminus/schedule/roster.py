"""The handlers as the repository knows them. It fires these, so a broken plugin costs no date."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import product
from typing import Any

import msgspec
from sqlalchemy import Connection, func, insert, select, update

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.schedule import alerts
from tminus.schedule.fires import fire, schedule_of
from tminus.schedule.policy import Schedule
from tminus.schedule.timing import TICK
from tminus.store import duties
from tminus.store.runs import SCHEDULER
from tminus.store.tables import duty, handler

_REMEMBERED = timedelta(days=7)  # a handler that comes back later is a new one
_BY_HAND_WITHIN = timedelta(days=62)  # an older run was a trial, and leaves no gaps


def rows(connection: Connection) -> dict[str, Any]:
    return {row.name: row for row in connection.execute(select(handler))}


def sync(connection: Connection, schedules: Mapping[str, Schedule], is_all: bool, now: datetime) -> None:
    """Unless these are all, one that is missing may be in a broken file, and goes on firing."""
    known, news = rows(connection), []
    for name, schedule in schedules.items():
        schedule = in_force(schedule, row := known.get(name))
        text = msgspec.json.encode(schedule).decode()
        if row is None:
            news.append({"name": name, "schedule": text} | _new(schedule, now))
        elif row.gone_at and now - row.gone_at > _REMEMBERED:
            _change(
                connection, name, schedule=text, gone_at=None, **_new(schedule, now) | {"pause": row.pause}
            )
        elif row.gone_at or row.schedule != text:
            _change(connection, name, schedule=text, gone_at=None, **_edited(connection, row, schedule, now))
    if news:
        connection.execute(insert(handler), news)
        for name, since in by_hand_since(connection, now).items():
            if name in schedules.keys() - known.keys():
                _keep_gaps(connection, name, schedules[name], since, now)
    if gone := [name for name, row in known.items() if is_all and name not in schedules and not row.gone_at]:
        connection.execute(
            update(handler).where(handler.c.name.in_(gone)).values(gone_at=now, next_fire=None)
        )
        alerts.handlers_are_gone(connection, [name for name in gone if known[name].next_fire], now)


def by_hand_since(connection: Connection, now: datetime) -> dict[str, datetime]:
    """For each handler that people have run lately, the first of those planned times."""
    since = now - _BY_HAND_WITHIN
    query = select(duty.c.name, func.min(duty.c.planned_at)).group_by(duty.c.name)
    lately = (duty.c.planned_at > since) & (duty.c.business_date > (since - _BY_HAND_WITHIN).date())
    return {row[0]: row[1] for row in connection.execute(query.where(lately, ~duty.c.is_fired))}


def _keep_gaps(connection: Connection, name: str, schedule: Schedule, since: datetime, now: datetime) -> None:
    """The service runs no date from before its time, but one that people have left out is still owed."""
    known, gaps = set(connection.scalars(select(duty.c.business_date).filter_by(name=name))), list[Json]()
    with suppress(UsageError):  # a calendar has no data
        for planned_at in () if schedule.is_by_time else schedule.fires(since, now):
            for day, member in product(set(schedule.dates_of(planned_at)) - known, schedule.members):
                request = schedule.request(name, day, planned_at, SCHEDULER, member)
                is_late = (schedule.due_by(planned_at) or now) < now
                gaps.append(duties.new(request, schedule.after, is_late=is_late))
                known.add(day)
    if gaps:
        connection.execute(insert(duty), gaps)


def with_cron(schedule: Schedule, cron: str) -> Schedule:
    """Whether it fires once a day must stay, as that is how its duties are named."""
    if not schedule.zone:
        raise UsageError('a cron needs a zone; give the handler one in its code, as in zone="UTC"')
    changed = replace(schedule, cron=cron, every=None)
    if changed.is_by_time != schedule.is_by_time:
        how = "several times" if schedule.is_by_time else "at most once"
        raise UsageError(f"this handler fires {how} a day, and only its code can change that")
    return changed


def in_force(schedule: Schedule, row: Any) -> Schedule:
    """With the cron that a person has set, for as long as that suits the code's schedule."""
    with suppress(UsageError):
        return with_cron(schedule, row.own_cron) if row and row.own_cron else schedule
    return schedule


def set_cron(
    connection: Connection, name: str, schedule: Schedule, cron: str | None, note: str, now: datetime
) -> None:
    """None puts back the code's `schedule`."""
    sync(connection, {name: schedule}, False, now)
    _change(connection, name, own_cron=cron, own_cron_note=cron and note)
    sync(connection, {name: schedule}, False, now)


def set_pause(connection: Connection, name: str, pause: str | None, now: datetime) -> bool:
    """Returns whether that changes anything."""
    row = connection.execute(select(handler).filter_by(name=name)).one()
    if bool(row.pause) == bool(pause):
        return False
    # If the service is down, what fell before a pause is still owed, and what fell within it is not.
    fire(connection, [row], now)
    _change(connection, name, pause=pause)
    if not pause:  # deadlines that passed meanwhile were not told
        connection.execute(update(duty).filter_by(name=name, is_late=True).values(due_by=now))
    return True


def _new(schedule: Schedule, now: datetime) -> Json:
    return {"known_since": now, "pause": schedule.paused} | _from(_before_start(schedule, now), schedule)


def _edited(connection: Connection, row: Any, new: Schedule, now: datetime) -> Json:
    """The new timing takes up where the old would have gone on. A date that has fired does not again."""
    old, cursor = schedule_of(row), row.fired_until
    with suppress(UsageError):  # a calendar has no data: nothing is passed over meanwhile
        if old.timing != new.timing:
            cursor = min(_first_owed(connection, row, new, now) - TICK, now)
            if not new.is_manual and new.next_tick(now) is None:
                alerts.cannot_fire(connection, row.name, f"the cron {new.cron!r} has no time left", now)
    if new.start != old.start or (old.is_manual and not new.is_manual):
        return {"known_since": now} | _from(min(cursor, _before_start(new, now)), new)
    return _from(cursor, new)


def _first_owed(connection: Connection, row: Any, new: Schedule, now: datetime) -> datetime:
    old, cursor = schedule_of(row), row.fired_until
    if not (following := old.next_after(cursor)):
        is_a_slip = not old.is_manual and now - cursor < _REMEMBERED  # a cron that never fired
        return cursor + 2 * TICK if is_a_slip else now + TICK
    day = min(old.dates_of(following), default=old.business_date(following))
    if new.is_manual or (old.is_by_time and duties.done_by_member(connection, row.name, day)):
        return following
    if not new.is_by_time:
        return new.planned_for(day)
    latest = None if old.is_by_time else new.latest(now)
    return min(latest, following) if latest and new.business_date(latest) == day else following


def _before_start(schedule: Schedule, now: datetime) -> datetime:
    if schedule.start is None or schedule.start > schedule.day_of(now):
        return now
    try:
        return min(schedule.planned_for(schedule.start) - TICK, now)
    except UsageError:
        return now - (schedule.day_of(now) - schedule.start)


def _from(cursor: datetime, schedule: Schedule) -> Json:
    """`fire` works out the true next fire."""
    return {"fired_until": cursor, "next_fire": None if schedule.is_manual else cursor}


def _change(connection: Connection, name: str, **values: Any) -> None:
    connection.execute(update(handler).where(handler.c.name == name), values)
