"""Runs that a person asks for: queued for the service, or begun at once."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, insert

from tminus.core.errors import AlreadyRunning, NotYet
from tminus.core.status import State
from tminus.schedule.holds import reason_to_hold
from tminus.schedule.policy import Schedule
from tminus.schedule.progress import subject_of
from tminus.store import duties, runs, trail
from tminus.store.checkpoints import digest
from tminus.store.executions import inserted_id
from tminus.store.repository import Repository
from tminus.store.runs import Request
from tminus.store.tables import duty, run


def enqueue(
    repository: Repository, requests: Sequence[Request], schedule: Schedule, now: datetime, key: str = ""
) -> list[int]:
    """With the `key` of an earlier call, it adds nothing and returns the same runs."""
    days, key = list(dict.fromkeys(each.business_date for each in requests)), key or uuid.uuid4().hex
    places = {day: str(place) for place, day in enumerate(days)}
    fires = [digest(key, places[each.business_date], each.member) for each in requests]

    def add(connection: Connection) -> list[int]:
        return [
            _add(connection, request, schedule, fire, state=State.QUEUED, not_before=now)
            for request, fire in zip(requests, fires, strict=True)
        ]

    return runs.in_turn(repository, add)


def begin(repository: Repository, request: Request, schedule: Schedule) -> int:
    """Record a run that this process starts at once."""
    fire = uuid.uuid4().hex

    def refuse_if_not_due(connection: Connection) -> None:
        alike = (run.c.name == request.name) & (run.c.business_date == request.business_date)
        for other in runs.find(connection, alike, run.c.state == State.RUNNING, run.c.fire != fire):
            if other.request["parameters"] == request.parameters:
                raise AlreadyRunning(f"{subject_of(request)} is already running, as run {other.id}")
        if reason := reason_to_hold(connection, request, schedule):
            raise NotYet(f"{reason}. To run it regardless, add --force")

    def add(connection: Connection) -> int:
        lease.confirm(connection)
        refuse_if_not_due(connection)
        owned = {"state": State.RUNNING, "owner": lease.token, "started_at": datetime.now(UTC)}
        return _add(connection, request, schedule, fire, attempts=1, **owned)

    # First only reading: on SQLite a frozen owner may hold the write lock.
    repository.db.read(refuse_if_not_due)
    lease = repository.lease
    return runs.in_turn(repository, add)


def _add(connection: Connection, request: Request, schedule: Schedule, fire: str, **values: Any) -> int:
    if found := runs.find(connection, run.c.name == request.name, run.c.fire == fire):
        return int(found[0].id)  # our own, whose answer was lost
    known = duties.members(connection, request.name, request.slot)
    if request.member not in known:
        # All of them, or one account would pass for the whole date.
        members = dict.fromkeys([request.member, *([] if known else schedule.members)])
        connection.execute(
            insert(duty), [duties.new(replace(request, member=m), schedule.after) for m in members]
        )
    action, given = "reload" if request.reload else "run", request.parameters.items()
    details = " ".join(f"{name}={value}" for name, value in given), "forced" * request.force, request.reason
    at = request.slot * duties.is_by_time(request.slot)
    trail.record(connection, request.requested_by, action, request.name, request.business_date, at, *details)
    return inserted_id(connection, run, request.values() | {"fire": fire} | values)
