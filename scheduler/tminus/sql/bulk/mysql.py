"""MySQL and MariaDB: LOAD DATA LOCAL from memory where the server allows it, else one long INSERT."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pymysql.constants import COMMAND
from sqlalchemy import Connection

from tminus.sql.bulk.base import Bulk, RowsRefused, Texts, driver_of
from tminus.sql.stored_table import StoredTable

_PACKET_BYTES = 256 << 10
_STATEMENT_BYTES = 1 << 20  # servers allow 4 MiB and more
_CHANGED_A_VALUE = {1048, 1263, 1264, 1265, 1292, 1366, 1406}
_CSV = """CHARACTER SET utf8mb4 FIELDS TERMINATED BY ',' ENCLOSED BY '"' ESCAPED BY ''"""


class MySQLBulk(Bulk):
    def __init__(self, connection: Connection, table: StoredTable) -> None:
        super().__init__(connection, table)
        self._may_load = bool(connection.exec_driver_sql("SELECT @@local_infile").scalar())

    def encode(self, rows: pa.RecordBatch) -> tuple[str, bytes] | list[bytes]:
        if not self._may_load:
            return self._inserts(rows)
        into = f"INTO TABLE {self.table_name} {_CSV} ({self.names(rows.schema.names)})"
        return f"LOAD DATA LOCAL INFILE 'chunk' {into}", self.as_csv(rows.columns, "NULL")

    def send(self, connection: Connection, encoded: tuple[str, bytes] | list[bytes]) -> int:
        driver = driver_of(connection)
        if isinstance(encoded, tuple):
            return _load(driver, *encoded)
        return sum(_insert(driver, statement) for statement in encoded)

    def insert(self, connection: Connection, rows: pa.RecordBatch) -> int:
        return self.send(connection, self._inserts(rows))

    def find(self, connection: Connection, keys: pa.RecordBatch, names: Sequence[str]) -> list[Texts]:
        shown = ", ".join(f"CAST({self.name(name)} AS CHAR)" for name in names)
        query = f"SELECT {shown} FROM {self.table_name} WHERE ({self.names(keys.schema.names)}) IN (".encode()
        found: list[Texts] = []
        with driver_of(connection).cursor() as cursor:
            for start in range(0, keys.num_rows, 1000):  # with more, the optimizer may give up on the index
                for tuples in self._tuples(keys.slice(start, 1000)):
                    cursor.execute((query + tuples + b")").decode())
                    found += cursor.fetchall()
        return found

    def _inserts(self, rows: pa.RecordBatch) -> list[bytes]:
        head = f"INSERT INTO {self.table_name} ({self.names(rows.schema.names)}) VALUES ".encode()
        return [head + tuples for tuples in self._tuples(rows)]

    def _tuples(self, rows: pa.RecordBatch) -> Iterator[bytes]:
        if rows.num_rows > 1 and rows.nbytes > _STATEMENT_BYTES:
            yield from self._tuples(rows[: rows.num_rows // 2])
            yield from self._tuples(rows[rows.num_rows // 2 :])
            return
        # In the sql_mode that we set, a CSV value is a string literal once its backslashes are doubled.
        text = self.as_csv(rows.columns, "NULL", line_end="\0").replace(
            b"\\", b"\\\\"
        )  # no value holds a NUL
        yield b"(%b)" % text[:-1].replace(b"\0", b"),(")


def _load(driver: Any, statement: str, data: bytes) -> int:
    """PyMySQL would read whichever file the server names, so we answer the server ourselves."""
    driver._execute_command(COMMAND.COM_QUERY, statement)
    driver._read_packet()
    for start in range(0, len(data), _PACKET_BYTES):
        driver.write_packet(data[start : start + _PACKET_BYTES])
    driver.write_packet(b"")
    answer = driver._read_ok_packet()
    if answer.warning_count:  # LOCAL turns every error into a warning, and drops or bends the row
        raise RowsRefused
    return int(answer.affected_rows)


def _insert(driver: Any, statement: bytes) -> int:
    count = driver.query(statement)
    if driver._result.warning_count:
        for _level, code, message in driver.show_warnings():
            if code in _CHANGED_A_VALUE:
                raise RowsRefused(message)
    return int(count)
