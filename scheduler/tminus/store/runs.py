"""The run table: the record of every triggering, and the service's queue."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, select, update

from tminus.core.accounting import Json
from tminus.core.parameters import ACCOUNT, SHARD
from tminus.core.status import State
from tminus.store.lease import SERVICE
from tminus.store.repository import Repository
from tminus.store.tables import owner, run, version

SCHEDULER = "schedule"  # who requests a fire
_OPTIONS = ("parameters", "reload", "reason", "files", "force", "is_a_job")
_MEMBER_NAMES = {ACCOUNT.name, *(parameter.name for parameter in SHARD)}
_TURN = select(version).with_for_update()  # the one row that every repository has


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
    force: bool = False  # although a dependency or an earlier date is not done
    is_a_job: bool = False  # else a job of the same name must not stand in for the handler
    slot: str = ""  # with the member, it names the duty
    member: str = ""

    @property
    def own_parameters(self) -> dict[str, str]:
        """Those that a person gave, apart from the account or the shard."""
        theirs = _MEMBER_NAMES if self.member else ()
        return {name: value for name, value in self.parameters.items() if name not in theirs}

    @property
    def is_plain(self) -> bool:
        """It asks for just what a fire would."""
        return not (self.reload or self.own_parameters)

    def values(self) -> Json:
        names = ("name", "business_date", "planned_at", "requested_by", "slot", "member")
        options = {name: getattr(self, name) for name in _OPTIONS}
        return {name: getattr(self, name) for name in names} | {"request": options}


def request_of(row: Any) -> Request:
    duty = {"slot": row.slot, "member": row.member}
    return Request(row.name, row.business_date, row.planned_at, row.requested_by, **row.request, **duty)


def in_turn[Result](repository: Repository, work: Callable[[Connection], Result], **options: Any) -> Result:
    """Changes to the queue take turns across all processes, so that each decides on what is true."""

    def locked(connection: Connection) -> Result:
        connection.execute(_TURN)
        return work(connection)

    return repository.db.write(locked, **options)


def find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Any]:
    # Sorted here: for an ORDER BY, SQLite would take the index by name, and read all of a handler's runs.
    return sorted(connection.execute(select(run).where(*conditions)), key=lambda row: row.id)


def change(connection: Connection, run_id: int, **values: Any) -> None:
    connection.execute(update(run).where(run.c.id == run_id), values)


def close(
    connection: Connection, which: ColumnElement[bool], state: State, message: str, now: datetime
) -> int:
    """Take runs out of the queue."""
    queued = update(run).where(which, run.c.not_before.is_not(None))
    return connection.execute(
        queued.values(state=state, message=message, not_before=None, ended_at=now)
    ).rowcount


def is_untaken(run_id: int, attempt: int, but_by: str = "") -> ColumnElement[bool]:
    """A message may come twice, and only one process must get the attempt."""
    is_offered = run.c.owner.in_(select(owner.c.token).filter_by(role=SERVICE)) | (run.c.owner == but_by)
    return (run.c.id == run_id) & (run.c.attempts == attempt) & (run.c.state == State.RUNNING) & is_offered


def take_over(repository: Repository, run_id: int, attempt: int) -> Any:
    """In the child process that the service has started for this attempt. None if it was given up since."""
    lease = repository.lease
    this_attempt = is_untaken(run_id, attempt, lease.token)

    def take(connection: Connection) -> Any:
        lease.confirm(connection)
        connection.execute(update(run).where(this_attempt).values(owner=lease.token))
        return connection.execute(select(run).where(this_attempt).filter_by(owner=lease.token)).first()

    return repository.db.write(take)
