"""Finds owners that have died or frozen, fences them out and closes their work."""

import os
import signal
import socket
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Select, delete, select, update

from tminus.core.errors import TminusError
from tminus.core.logs import log
from tminus.core.status import State, Status
from tminus.store import checkpoints, lease, tables
from tminus.store.checkpoints import Checkpoint
from tminus.store.database import Database
from tminus.store.executions import Ending, end_execution, record_tally
from tminus.store.repository import Repository
from tminus.store.tables import owner

_DEATH_SECONDS = 10


def evict_dead_owners(repository: Repository) -> None:
    database = repository.db
    for row in database.read(lambda connection: connection.execute(_owners(database)).all()):
        if row.token == repository.token:
            continue
        process = f"its process ({row.pid} on {row.host})"
        if lease.holds_its_lock(row, database) is False:
            _evict(repository, row, Status.FAILED, f"{process} died")
        elif row.expired and database.backend.kind != "sqlite":
            _evict(
                repository,
                row,
                Status.FAILED,
                f"{process} sent no heartbeat and lost its lease",
                if_silent=True,
            )


@lru_cache(1)
def _owners(database: Database) -> Select[Any]:
    return select(owner, (owner.c.expires_ms < lease.clock(database)).label("expired"))


def evict_by_force(repository: Repository, token: str, message: str) -> None:
    """End an owner that does not answer a stop. On this host its process is killed."""
    database = repository.db
    if row := owner_of(repository, token):
        kill_if_here(database, row)
        _evict(repository, row, Status.STOPPED, message)


def owner_of(repository: Repository, token: str) -> Any:
    return repository.db.read(lambda c: c.execute(select(owner).filter_by(token=token)).first())


def is_here(row: Any) -> bool:
    return bool((row.host, row.pid_space) == (socket.gethostname(), lease.pid_space()))


def kill_if_here(database: Database, row: Any, with_its_group: bool = False) -> None:
    if is_here(row) and lease.holds_its_lock(row, database):
        try:
            (os.killpg if with_its_group else os.kill)(row.pid, signal.SIGKILL)
        except ProcessLookupError, PermissionError:
            return
        deadline = time.monotonic() + _DEATH_SECONDS
        while lease.holds_its_lock(row, database) and time.monotonic() < deadline:
            time.sleep(0.01)


def _evict(repository: Repository, row: Any, status: Status, message: str, if_silent: bool = False) -> None:
    database, spring = repository.db, repository.spring
    work = (
        select(tables.execution.c.job_execution_id, tables.execution.c.run_id, spring.execution.c.status)
        .add_columns(tables.instance.c.job_name, tables.instance.c.job_key)
        .where(tables.execution.c.owner == row.token)
        .where(tables.execution.c.job_execution_id == spring.execution.c.job_execution_id)
        .where(tables.execution.c.job_instance_id == tables.instance.c.job_instance_id)
    )

    def close(connection: Connection) -> list[Any]:
        database.backend.end_connections(connection, row.token)  # first: they may hold the locks that we need
        condition = [owner.c.expires_ms == row.expires_ms] if if_silent else []
        if not connection.execute(delete(owner).where(owner.c.token == row.token, *condition)).rowcount:
            return []  # it woke up in time, or another process was first
        executions = connection.execute(work).all()
        # What somebody asked to stop is not resumed unasked.
        stopped = status == Status.STOPPED or any(
            execution.status == Status.STOPPING for execution in executions
        )
        for execution in executions:
            instance = checkpoints.of_instance(execution.job_name, execution.job_key)
            is_beside_us = tables.checkpoint.c.database_name == database.name
            checkpoints.fence_out(connection, row.token, instance, is_beside_us)
            for checkpoint in checkpoints.find(connection, instance, is_beside_us):  # its helpers' too
                record_tally(connection, spring, checkpoint.tally)
            end_execution(connection, repository, execution.job_execution_id, Ending(status, status, message))
        its_runs = update(tables.run).filter_by(owner=row.token, state=State.RUNNING)
        its_runs = its_runs.values(message=message, ended_at=tables.now())
        if stopped:
            connection.execute(its_runs.filter_by(cut_state=None).values(state=State.STOPPED))
        connection.execute(its_runs.values(state=State.INTERRUPTED))
        return list(executions)

    for execution in database.write(close):
        log.warning("closed an execution", closed=execution.job_execution_id, reason=message)
        _fence_other_databases(repository, row.token, execution)
    if lease.holds_its_lock(row, database) is False:
        with suppress(OSError):
            Path(row.lock_file).unlink()


def _fence_other_databases(repository: Repository, token: str, execution: Any) -> None:
    instance = checkpoints.of_instance(execution.job_name, execution.job_key)
    copies = repository.db.read(lambda connection: checkpoints.find(connection, instance))
    for name in {copy.database_name for copy in copies if copy.holder == token} - {repository.db.name}:
        # If this fails, nothing is at stake: the successor fences when it claims the checkpoint.
        with suppress(TminusError):
            _fence(repository, name, token, instance)


def _fence(repository: Repository, database_name: str, token: str, instance: Any) -> None:
    database = repository.unchecked_database(database_name)

    def fence(connection: Connection) -> list[Checkpoint]:
        database.backend.end_connections(connection, token)
        return checkpoints.fence_out(connection, token, instance)

    def follow(connection: Connection) -> None:
        for truth in truths:
            checkpoints.copy(connection, truth)
            record_tally(connection, repository.spring, truth.tally)

    truths = database.write(fence, outage_seconds=0, lock_seconds=5)
    repository.db.write(follow)
