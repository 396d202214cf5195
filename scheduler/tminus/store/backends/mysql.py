"""MySQL and MariaDB, through PyMySQL."""

import math
import socket
from collections.abc import Iterator, Set
from contextlib import contextmanager
from typing import Any

import pymysql
from pymysql.constants import CLIENT
from sqlalchemy import URL, Connection, create_engine, event, func, select

from tminus.core.errors import Outage
from tminus.core.settings import Settings
from tminus.store.backends.base import ENGINE, Backend

_SQL_MODE = "STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO"
_CONNECT_SECONDS = 10
_TAGS = 150  # as many connections as a server allows by default; partitions share their owner's tag
_OUTAGES = {0, 1040, 1053, 1152, 1158, 1159, 1160, 1161, 1205, 1213, 1317, 1927, 2003, 2006, 2013, 2055, 4031}
_WRONG_SETTINGS = {1044, 1045, 1049, 1130, 1142, 1143, 1698}
_BAD_ROWS = {
    1048,
    1062,
    1264,
    1265,
    1267,
    1270,
    1271,
    1292,
    1366,
    1367,
    1406,
    1452,
    1526,
    1586,
    1644,
    3140,
    3819,
    4025,
}
_UNKNOWN_THREAD, _NOT_MY_THREAD = 1094, 1095


class MySQL(Backend):
    kind = "mysql"
    now_ms = "(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) DIV 1000)"
    driver_error = pymysql.Error
    lanes = 3

    def __init__(self, url: URL, settings: Settings, token: str) -> None:
        super().__init__(url, settings, token)
        self.engine = create_engine(url.set(drivername="mysql+pymysql"), **ENGINE)
        event.listen(self.engine, "do_connect", self._connect)

    def _connect(self, _dialect: object, _record: object, _args: object, options: dict[str, Any]) -> Any:
        # The flag allows LOAD DATA LOCAL from memory. `local_infile` would let a server ask for any file.
        ours = {"charset": "utf8mb4", "local_infile": False, "read_timeout": _CONNECT_SECONDS}
        options = {**options, **ours, "client_flag": options["client_flag"] | CLIENT.LOCAL_FILES}
        driver: Any = pymysql.connect(**options)
        tag = " ".join(f"WHEN GET_LOCK('{name}', 0) THEN 1" for name in _tags(self.token))
        with driver.cursor() as cursor:
            limit = math.ceil(self.settings.lease_seconds)
            cursor.execute(f"SET sql_mode = '{_SQL_MODE}', wait_timeout = {limit}, @tagged = CASE {tag} END")
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
        driver._read_timeout = None  # a statement may take long; keep-alives notice a dead peer
        if driver._sock.family != socket.AF_UNIX and hasattr(socket, "TCP_KEEPIDLE"):
            for option, value in (
                (socket.TCP_KEEPIDLE, 15),
                (socket.TCP_KEEPINTVL, 5),
                (socket.TCP_KEEPCNT, 3),
            ):
                driver._sock.setsockopt(socket.IPPROTO_TCP, option, value)
        return driver

    def allow_long_transactions(self, connection: Connection) -> None:
        connection.exec_driver_sql("SET wait_timeout = DEFAULT")

    def session_id(self, connection: Connection) -> int:
        return int(connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar_one())

    def end_connections(self, connection: Connection, token: str, only: Set[int] | None = None) -> None:
        holders = (func.is_used_lock(name) for name in _tags(token))
        mine, *threads = connection.execute(select(func.connection_id(), *holders)).one()
        for thread in set(threads).intersection(threads if only is None else only) - {None, mine}:
            try:
                connection.connection.cursor().execute(f"KILL {thread:d}")
            except pymysql.Error as error:
                if _code(error) not in (_UNKNOWN_THREAD, _NOT_MY_THREAD):
                    raise

    @contextmanager
    def ddl_lock(self, connection: Connection) -> Iterator[None]:
        name = "CONCAT('tminus:ddl:', LEFT(DATABASE(), 50))"
        if not connection.exec_driver_sql(f"SELECT GET_LOCK({name}, 300)").scalar():
            raise Outage("another process has been creating tables for five minutes")
        try:
            yield
        finally:
            if not connection.invalidated:
                connection.exec_driver_sql(f"DO RELEASE_LOCK({name})")

    def is_outage(self, error: BaseException) -> bool:
        return _code(error) in _OUTAGES

    def is_wrong_setting(self, error: BaseException) -> bool:
        return _code(error) in _WRONG_SETTINGS

    def is_bad_row(self, error: BaseException) -> bool:
        return _code(error) in _BAD_ROWS

    def message(self, error: BaseException) -> str:
        return str(error.args[-1] if error.args else "") or "the connection is closed"


def _tags(token: str) -> list[str]:
    """MySQL has no label that others may read without privileges, but they can ask who holds a lock."""
    return [f"tminus:{token}:{slot}" for slot in range(_TAGS)]


def _code(error: BaseException) -> object:
    return error.args[0] if error.args else None
