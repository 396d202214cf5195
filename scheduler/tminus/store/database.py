"""One database: short transactions that outlast an outage, and connections for long ones."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from tminus.core.errors import Outage, TminusError, UsageError
from tminus.core.patience import FIRST_CONTACT_SECONDS, Patience
from tminus.core.settings import Settings
from tminus.store.backends.base import Backend


class Database:
    def __init__(self, name: str, url: str, settings: Settings, token: str, stop: threading.Event) -> None:
        self.name = name
        self.settings = settings
        self.backend = _backend(name, url, settings, token)
        self.address = self.backend.url.set(query={}).render_as_string(hide_password=True)
        self.has_answered = False
        self._stop = stop
        self._broken: set[int] = set()  # sessions that the server may not know to be dead

    def read[Result](self, work: Callable[[Connection], Result]) -> Result:
        return self.write(work, reading=True)

    def write[Result](
        self, work: Callable[[Connection], Result], outage_seconds: float | None = None, **options: Any
    ) -> Result:
        """Run `work` in a transaction. It runs again if the commit's answer is lost, and must allow that."""
        seconds = self.settings.outage_seconds if outage_seconds is None else outage_seconds
        patience = Patience(seconds, self._stop)
        first_contact = Patience(min(seconds, FIRST_CONTACT_SECONDS), self._stop)
        while True:
            try:
                with self.explaining(), self.backend.engine.connect() as connection:
                    self.has_answered = True
                    with connection.execution_options(**options).begin():
                        return work(connection)
            except Outage as outage:
                if self.has_answered:
                    patience.wait(str(outage))
                else:
                    _wait_for_first_contact(first_contact, outage)

    def patience(self) -> Patience:
        return Patience(self.settings.outage_seconds, self._stop)

    @contextmanager
    def connect_for_rows(self) -> Iterator[Connection]:
        """A connection of its own, with no limit on the length of a transaction and no retry."""
        with self.explaining():
            connection, session = self.backend.engine.connect(), 0
            try:
                with connection.execution_options(reading=True).begin():
                    self.backend.allow_long_transactions(connection)
                    session = self.backend.session_id(connection)
                yield connection.execution_options(reading=False)
            except Exception:
                self._broken.add(session)
                raise
            finally:
                with suppress(DBAPIError):
                    connection.invalidate()  # its session settings must not return to the pool
                    connection.close()

    def end_broken_connections(self, connection: Connection) -> None:
        """Ours, so that their locks go. Those of a step that runs beside this one are left alone."""
        if broken := set(self._broken):
            self.backend.end_connections(connection, self.backend.token, broken)
            self._broken -= broken

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turn the driver's errors into ours."""
        try:
            yield
        except (DBAPIError, self.backend.driver_error) as error:
            cause = driver_error(error)
            message = f"{self.address}: {self.backend.message(cause)}"
            if self.backend.is_outage(cause) or getattr(error, "connection_invalidated", False):
                raise Outage(message) from error
            raise (UsageError if self.backend.is_wrong_setting(cause) else TminusError)(message) from error

    def close(self) -> None:
        self.backend.engine.dispose()


def _wait_for_first_contact(patience: Patience, outage: Outage) -> None:
    try:
        patience.wait(str(outage))
    except Outage as error:
        raise UsageError(f"{error}; check the URL, and that the server is running") from None


def driver_error(error: BaseException) -> BaseException:
    return error.orig if isinstance(error, DBAPIError) and error.orig else error


def _backend(name: str, written: str, settings: Settings, token: str) -> Backend:
    try:
        url = make_url(written)
    except ArgumentError, ValueError:
        url = URL.create("unknown")
    kind = url.get_backend_name()
    if "@" in (url.host or ""):
        raise UsageError(f"in the URL of the database {name!r}, write an @ in the password as %40")
    try:
        if kind == "sqlite":
            from tminus.store.backends.sqlite import SQLite

            return SQLite(url, settings, token)
        if kind in ("postgresql", "postgres"):
            from tminus.store.backends.postgres import Postgres

            return Postgres(url, settings, token)
        if kind in ("mysql", "mariadb") and url.database:
            from tminus.store.backends.mysql import MySQL

            return MySQL(url, settings, token)
    except ImportError:
        extra = "postgres" if kind.startswith("postgres") else "mysql"
        raise UsageError(
            f"the driver for {kind} is missing; install tminus with the extra [{extra}]"
        ) from None
    raise UsageError(
        f"the URL of the database {name!r} is not understood; write postgresql://user:password@host/name, "
        "mysql://user:password@host/name or sqlite:///file"
    )
