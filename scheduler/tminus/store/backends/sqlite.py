"""SQLite: WAL, and writers that take turns."""

import fcntl
import sqlite3
import time
from collections.abc import Callable, Set
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event

from tminus.core.errors import TminusError, UsageError
from tminus.core.logs import log
from tminus.core.settings import Settings
from tminus.store.backends.base import ENGINE, Backend

_LOCK_SECONDS = 600.0  # long enough for another date's reload to swap
_QUIET_SECONDS = 5.0


class SQLite(Backend):
    kind = "sqlite"
    now_ms = "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)"
    driver_error = sqlite3.Error

    def __init__(self, url: URL, settings: Settings, token: str) -> None:
        if not url.database or url.database == ":memory:":
            raise UsageError("only the repository can be in memory; name a file, as in sqlite:///books.db")
        self.file = settings.path(url.database).resolve()
        if url.database.startswith(".tminus/"):
            self.file = (settings.state_folder(".") / url.database.removeprefix(".tminus/")).resolve()
        if not self.file.parent.is_dir():
            raise UsageError(f"the folder {self.file.parent} of the SQLite database does not exist")
        super().__init__(url.set(database=str(self.file)), settings, token)
        self.engine = create_engine(self.url, creator=self._connect, **ENGINE)
        event.listen(self.engine, "begin", self._begin)

    def _connect(self) -> sqlite3.Connection:
        driver = sqlite3.connect(self.file, timeout=0.5, isolation_level=None, check_same_thread=False)
        driver.execute("PRAGMA page_size = 16384")  # only a new file takes this
        self._wait(lambda: driver.execute("PRAGMA journal_mode = WAL"), _LOCK_SECONDS)
        driver.execute("PRAGMA foreign_keys = ON")
        return driver

    def _begin(self, connection: Connection) -> None:
        options = connection.get_execution_options()
        driver = connection.connection.driver_connection
        assert driver is not None
        if options.get("reading"):
            driver.execute("BEGIN")
            return
        seconds = options.get("lock_seconds", _LOCK_SECONDS)
        # SQLite's waiters poll, so a busy load would starve them. Whoever holds this file goes next.
        with Path(f"{self.file}-turn").open("a") as turn:
            self._wait(lambda: fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB), seconds)
            self._wait(lambda: driver.execute("BEGIN IMMEDIATE"), seconds)

    def _wait(self, take_lock: Callable[[], object], seconds: float) -> None:
        start, announced = time.monotonic(), False
        while True:
            try:
                take_lock()
                return
            except (BlockingIOError, sqlite3.OperationalError) as error:
                if isinstance(error, sqlite3.Error) and not self.is_outage(error):
                    raise
            waited = time.monotonic() - start
            if waited > seconds:
                raise TminusError(
                    f"another process holds the write lock on {self.file}; "
                    "if it is a frozen execution, end it with tminus stop --force"
                )
            if waited > _QUIET_SECONDS and not announced:
                log.warning("waiting for another process to finish writing", database=self.file)
                announced = True
            time.sleep(0.002)

    def allow_long_transactions(self, connection: Connection) -> None:
        connection.exec_driver_sql("PRAGMA cache_size = -32768")

    def session_id(self, connection: Connection) -> int:
        return 0

    def end_connections(self, connection: Connection, token: str, only: Set[int] | None = None) -> None:
        """There is no server to ask: a connection ends with its process."""

    def ddl_lock(self, connection: Connection) -> AbstractContextManager[object]:
        return nullcontext()  # a write transaction is exclusive already

    def is_outage(self, error: BaseException) -> bool:
        return _code(error) == sqlite3.SQLITE_BUSY

    def is_wrong_setting(self, error: BaseException) -> bool:
        return _code(error) in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_READONLY)

    def is_bad_row(self, error: BaseException) -> bool:
        return isinstance(error, sqlite3.IntegrityError)


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
