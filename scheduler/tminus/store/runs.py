"""The run table: the record of every triggering, and the service's queue."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import Connection, select, update
from sqlalchemy.exc import IntegrityError

from tminus.core.errors import Refused
from tminus.core.status import State
from tminus.store.executions import inserted_id, storable
from tminus.store.repository import Repository
from tminus.store.tables import now, run

MOST_ATTEMPTS = 10  # a run that kills its process every time must not loop all night
_OPTIONS = ("parameters", "reload", "reason", "files")


@dataclass(frozen=True)
class Request:
    """All that it takes to start a run, or to start it again."""

    name: str
    business_date: date | None
    planned_at: datetime
    requested_by: str
    parameters: dict[str, str] = field(default_factory=dict)
    reload: bool = False
    reason: str | None = None
    files: str | None = None
    dry_run: bool = False


def request_of(row: Any) -> Request:
    return Request(
        row.name, row.business_date, row.planned_at.replace(tzinfo=UTC), row.requested_by, **row.request
    )


def enqueue(repository: Repository, request: Request, fire: str | None = None) -> int:
    """Queue a run for the service. The same `fire` is queued only once, whoever asks."""
    return _add(repository, request, fire, state=State.QUEUED)


def begin(repository: Repository, request: Request) -> int:
    """Record a run that this process starts at once."""
    # Only reading: on SQLite a frozen owner may hold the write lock.
    for other in repository.db.read(lambda connection: _alike(connection, request, State.RUNNING)):
        if other.request["parameters"] == request.parameters:
            raise Refused(
                f"{request.name} {request.business_date or ''} is already running, as run {other.id}"
            )
    return _add(repository, request, None, **_owned(repository), attempts=1)


def claim(repository: Repository, run_id: int) -> Request | None:
    """Take a queued run; None if another process has."""
    owned = _owned(repository)

    def take(connection: Connection) -> Request | None:
        repository.lease.confirm(connection)
        queued = update(run).where(run.c.id == run_id, run.c.state == State.QUEUED)
        connection.execute(queued.values(attempts=run.c.attempts + 1, **owned))
        row = connection.execute(select(run).filter_by(id=run_id, owner=repository.token)).first()
        return request_of(row) if row else None

    return repository.db.write(take)


def end(
    repository: Repository, run_id: int, state: State, message: str, outage_seconds: float | None
) -> None:
    mine = update(run).where(
        run.c.id == run_id, run.c.owner == repository.token, run.c.state == State.RUNNING
    )
    change = mine.values(state=state, message=storable(message), ended_at=now())
    repository.db.write(lambda connection: connection.execute(change), outage_seconds)


def fail_unclaimed(repository: Repository, run_id: int, message: str) -> None:
    """Count an attempt for a run whose process died before it could take the run."""
    queued = update(run).where(run.c.id == run_id, run.c.state == State.QUEUED)
    change = queued.values(state=State.INTERRUPTED, attempts=run.c.attempts + 1, message=message)
    repository.db.write(lambda connection: connection.execute(change))


def due(repository: Repository, limit: int) -> list[int]:
    """The oldest queued runs, interrupted ones among them."""
    interrupted = run.c.state == State.INTERRUPTED

    def requeue(connection: Connection) -> None:
        connection.execute(
            update(run).where(interrupted, run.c.attempts < MOST_ATTEMPTS).values(state=State.QUEUED)
        )
        connection.execute(update(run).where(interrupted).values(state=State.FAILED))

    if repository.db.read(lambda connection: connection.scalar(select(run.c.id).where(interrupted))):
        repository.db.write(requeue)
    queued = select(run.c.id).where(run.c.state == State.QUEUED).order_by(run.c.id).limit(limit)
    return repository.db.read(lambda connection: list(connection.scalars(queued)))


def _alike(connection: Connection, request: Request, state: State) -> list[Any]:
    query = select(run).filter_by(name=request.name, business_date=request.business_date, state=state)
    return list(connection.execute(query))


def _owned(repository: Repository) -> dict[str, Any]:
    # Taking the lease here writes the owner's row before any work that names it.
    return {"state": State.RUNNING, "owner": repository.lease.token, "started_at": now(), "ended_at": None}


def _add(repository: Repository, request: Request, fire: str | None, **values: Any) -> int:
    unique = {"name": request.name, "fire": fire or uuid.uuid4().hex}
    values |= unique | {
        "business_date": request.business_date,
        "planned_at": request.planned_at.astimezone(UTC).replace(tzinfo=None),
        "requested_by": request.requested_by,
        "request": {name: getattr(request, name) for name in _OPTIONS},
    }

    def add(connection: Connection) -> int:
        if "owner" in values:
            repository.lease.confirm(connection)
        try:
            with connection.begin_nested():
                return inserted_id(connection, run, values)
        except IntegrityError:
            return int(connection.execute(select(run.c.id).filter_by(**unique)).scalar_one())

    return repository.db.write(add)
