"""The record of each call. The executor's first result stands, so a second callback changes nothing."""

import time
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, exists, func, insert, select, update

from tminus.core.accounting import Json
from tminus.core.errors import NotYet
from tminus.core.logs import log
from tminus.core.status import State
from tminus.store import runs
from tminus.store.executions import storable
from tminus.store.moving_tables import call
from tminus.store.repository import Repository
from tminus.store.tables import run
from tminus.xxljob.client import SUCCESS, says_yes

UNKNOWN = -1  # the code of a call that we have given up on
_REMEMBERED = 100  # calls of a job, for routing
_IS_WANTED = exists().where(
    run.c.id == call.c.run_id,
    run.c.failures == call.c.round,
    run.c.state.in_((State.RUNNING, State.QUEUED, State.INTERRUPTED, State.WAITING, State.HELD)),
)


def find(repository: Repository, *conditions: ColumnElement[bool]) -> list[Any]:
    rows = repository.db.read(lambda connection: connection.execute(select(call).where(*conditions)).all())
    return sorted(rows, key=lambda row: row.id)


def used_by(repository: Repository, job_id: int) -> list[str]:
    latest = select(call.c.address).filter_by(job_id=job_id).order_by(call.c.id.desc()).limit(_REMEMBERED)
    return repository.db.read(lambda connection: list(connection.scalars(latest)))


def add(repository: Repository, values: Json) -> Any:
    """Its id comes from the clock, so that no executor takes it for one of the old admin's."""
    key = {name: values[name] for name in ("run_id", "round", "shard_index")}

    def write(connection: Connection) -> Any:
        repository.lease.confirm(connection)
        others = select(call.c.run_id).filter_by(job_id=values["job_id"], code=None)
        if other := connection.scalar(others.where(call.c.run_id != values["run_id"]).limit(1)):
            raise NotYet(f"run {other} of this job is at an executor, where a kill would hit both")
        if not connection.execute(select(call).filter_by(**key)).first():
            now = time.time_ns() // 10**6
            number = max(now, (connection.scalar(select(func.max(call.c.id))) or 0) + 1)
            connection.execute(insert(call), values | {"id": number, "sent_ms": now, "next_line": 1})
        return connection.execute(select(call).filter_by(**key)).one()

    return runs.in_turn(repository, write)


def end(connection: Connection, number: int, code: int, message: str) -> None:
    """A late success leaves its run failed, and keeps the next from doing the work again."""
    is_open = call.c.code.is_(None) | (call.c.code == UNKNOWN) if code == SUCCESS else call.c.code.is_(None)
    connection.execute(
        update(call).where(call.c.id == number, is_open).values(code=code, message=storable(message))
    )


def kill_the_unwanted(repository: Repository, *conditions: ColumnElement[bool]) -> None:
    """Those whose run has ended. A kill goes by job, so it must not meet a later call."""

    def kill(row: Any, connection: Connection) -> None:
        if connection.execute(select(call).filter_by(id=row.id, code=None).with_for_update()).first():
            if not says_yes(repository.settings, row.address, "kill", jobId=row.job_id):
                log.warning("an executor did not take a kill", executor=row.address, run=row.run_id)
            end(connection, row.id, UNKNOWN, "its run has ended")

    for row in find(repository, call.c.code.is_(None), ~_IS_WANTED, *conditions):
        repository.db.write(partial(kill, row))
