"""PostgreSQL, through psycopg."""

import json
from collections.abc import Set
from contextlib import AbstractContextManager, nullcontext
from decimal import Decimal
from functools import partial
from typing import Any

import psycopg
from sqlalchemy import URL, Connection, create_engine, event, text

from tminus.core.settings import Settings
from tminus.store.backends.base import ENGINE, Backend

_DDL_LOCK = int.from_bytes(b"tminus")
_NETWORK = {
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# libpq gives no SQLSTATE for an error while connecting, only the server's words.
_REFUSED_LOGIN = (
    "authentication failed",
    "does not exist",
    "no password",
    "pg_hba.conf",
    "permission denied",
)


class _Connection(psycopg.Connection[Any]):
    chains = False

    def commit(self) -> None:
        if self.chains:
            self.chains = False
            self.execute("COMMIT AND CHAIN", prepare=False)
        else:
            super().commit()


class Postgres(Backend):
    kind = "postgresql"
    now_ms = "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)"
    driver_error = psycopg.Error
    lanes = 4

    def __init__(self, url: URL, settings: Settings, token: str) -> None:
        super().__init__(url, settings, token)
        tagged = {"application_name": f"tminus:{token}", "client_encoding": "utf8"}
        self.engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=_NETWORK | dict(url.query) | tagged),
            isolation_level="READ COMMITTED",
            use_native_hstore=False,
            json_deserializer=partial(json.loads, parse_float=Decimal),
            **ENGINE,
        )
        event.listen(
            self.engine, "do_connect", lambda _d, _r, given, options: _Connection.connect(*given, **options)
        )
        event.listen(self.engine, "connect", self._limit_waits)

    def _limit_waits(self, driver: psycopg.Connection[Any], _record: object) -> None:
        limit = int(self.settings.lease_seconds * 1000)
        driver.execute(
            f"SET idle_in_transaction_session_timeout = {limit}; SET lock_timeout = {limit}; "
            "SET DateStyle = ISO; SET extra_float_digits = 3"  # stored values are read back as text
        )
        driver.commit()

    def allow_long_transactions(self, connection: Connection) -> None:
        connection.exec_driver_sql("RESET idle_in_transaction_session_timeout; RESET lock_timeout")

    def commit(self, connection: Connection, another_follows: bool) -> None:
        """Spares the next transaction the round trip of its BEGIN."""
        driver: Any = connection.connection.driver_connection
        driver.chains = another_follows
        connection.commit()

    def session_id(self, connection: Connection) -> int:
        return int(connection.exec_driver_sql("SELECT pg_backend_pid()").scalar_one())

    def end_connections(self, connection: Connection, token: str, only: Set[int] | None = None) -> None:
        connection.execute(
            text(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = :tag "
                "AND pid <> pg_backend_pid() AND usename = session_user AND (:all OR pid = ANY(:only))"
            ),
            {"tag": f"tminus:{token}", "all": only is None, "only": [0, *(only or ())]},
        )

    def ddl_lock(self, connection: Connection) -> AbstractContextManager[object]:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_DDL_LOCK})")
        return nullcontext()

    def is_outage(self, error: BaseException) -> bool:
        if state := _sqlstate(error):
            return state.startswith(("08", "40", "57P", "25P03", "53300", "55P03"))
        return isinstance(error, psycopg.OperationalError) and not self.is_wrong_setting(error)

    def is_wrong_setting(self, error: BaseException) -> bool:
        if state := _sqlstate(error):
            return state.startswith(("28", "3D", "3F", "42501"))
        return isinstance(error, psycopg.ProgrammingError) or any(
            words in str(error) for words in _REFUSED_LOGIN
        )

    def is_bad_row(self, error: BaseException) -> bool:
        # Bad data (but not a malformed COPY, which would be our fault), a constraint, a trigger's RAISE,
        # a value too large for an index.
        state = _sqlstate(error)
        return state.startswith(("22", "23", "P0001", "54000")) and state not in ("22P03", "22P04")

    def message(self, error: BaseException) -> str:
        if isinstance(error, psycopg.Error) and error.diag.message_primary:
            return error.diag.message_primary
        return " ".join(str(error).partition("\n")[0].split())


def _sqlstate(error: BaseException) -> str:
    return getattr(error, "sqlstate", None) or ""
