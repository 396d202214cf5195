"""How a process shows that it lives: a heartbeat for other hosts, a file lock for its own."""

import fcntl
import os
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, delete, exists, insert, literal_column, select, update

from tminus.core.errors import LeaseLost, Stopped, TminusError
from tminus.core.status import State
from tminus.store.database import Database
from tminus.store.tables import execution, owner, run

SERVICE, WORKER = "serve", "worker"  # an owner's roles
_BEATS_PER_LEASE = 10


class Lease:
    def __init__(self, database: Database, token: str) -> None:
        self._database = database
        self.token = token
        self._released = threading.Event()
        if database.backend.kind == "sqlite":
            folder = Path(f"{database.backend.url.database}-owners")
            folder.mkdir(exist_ok=True)
        else:
            folder = database.settings.state_folder("owners")
        self._path = folder / token

    def __enter__(self) -> Self:
        self._lock = self._path.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        self._database.write(self._register)
        # On SQLite a long write would starve a heartbeat, and every owner is on this host anyway.
        if self._database.backend.kind != "sqlite":
            threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._released.set()
        # Work that could not be closed keeps the row and the file: they show others that its owner is gone.
        with suppress(TminusError, Stopped):
            if self._database.write(self._resign, outage_seconds=0, lock_seconds=5):
                self._path.unlink(missing_ok=True)
        self._lock.close()

    def confirm(self, connection: Connection) -> None:
        """Renew the lease in a transaction that takes on new work, so that no eviction can miss that work."""
        renewal = update(owner).where(owner.c.token == self.token).values(expires_ms=self._expiry())
        if not connection.execute(renewal).rowcount:
            raise LeaseLost

    def renew(self, role: str, **details: object) -> None:
        """Also for a process that goes on after it was taken for dead. Its earlier work stays closed."""
        announce = update(owner).where(owner.c.token == self.token).values(role=role, details=details)

        def register(connection: Connection) -> None:
            if not connection.execute(announce.values(expires_ms=self._expiry())).rowcount:
                self._register(connection)
                connection.execute(announce)

        self._database.write(register)

    def _register(self, connection: Connection) -> None:
        connection.execute(delete(owner).where(owner.c.token == self.token))
        connection.execute(
            insert(owner).values(
                token=self.token,
                host=socket.gethostname(),
                pid=os.getpid(),
                pid_space=pid_space(),
                lock_file=str(self._path),
                expires_ms=self._expiry(),
            )
        )

    def _resign(self, connection: Connection) -> bool:
        runs = exists().where(run.c.state == State.RUNNING, run.c.owner == self.token)
        executions = exists().where(execution.c.owner == self.token)
        if connection.scalar(select(runs | executions)):
            return False
        connection.execute(delete(owner).where(owner.c.token == self.token))
        return True

    def _expiry(self) -> ColumnElement[Any]:
        # One beat short, so that whoever looks for dead owners notices within the lease.
        seconds = self._database.settings.lease_seconds * (1 - 1 / _BEATS_PER_LEASE)
        return clock(self._database) + int(seconds * 1000)

    def _beat(self) -> None:
        while not self._released.wait(self._database.settings.lease_seconds / _BEATS_PER_LEASE):
            with suppress(TminusError, Stopped):  # the work itself meets the same trouble, and reports it
                self._database.write(self.confirm, outage_seconds=0)


def clock(database: Database) -> ColumnElement[Any]:
    return literal_column(database.backend.now_ms)


def pid_space() -> str:
    """Process ids mean the same to two processes only if this does; containers may share a host name."""
    namespace = Path("/proc/self/ns/pid")
    return str(namespace.readlink()) if namespace.is_symlink() else ""


def holds_its_lock(row: Any, database: Database) -> bool | None:
    """Whether an owner's process lives. None where its lock file is out of our sight."""
    on_sqlite = database.backend.kind == "sqlite"
    path = Path(f"{database.backend.url.database}-owners", row.token) if on_sqlite else Path(row.lock_file)
    if not on_sqlite and row.host != socket.gethostname():
        return None
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False if on_sqlite else None
    except PermissionError:
        return None
    return False
