"""MySQL and MariaDB: LOAD DATA LOCAL from memory where the server allows it, else one long INSERT."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import COMMAND
from sqlalchemy import Connection

from tminus.sql.bulk.base import Bulk, RowsRefused, Texts, driver_of
from tminus.sql.stored_table import StoredTable

_PACKET_BYTES = 256 << 10
_STATEMENT_BYTES = 1 << 20  # servers allow 4 MiB and more
_CHANGED_A_VALUE = {1048, 1263, 1264, 1265, 1292, 1366, 1406}
_NULL = "\0"  # no value holds one
_TAB_ESCAPES = {"\\": "\\\\", "\t": "\\t", "\n": "\\n"}
_QUOTE_ESCAPES = {"\\": "\\\\", "'": "''"}


class MySQLBulk(Bulk):
    def __init__(self, connection: Connection, table: StoredTable) -> None:
        super().__init__(connection, table)
        self._may_load = bool(connection.exec_driver_sql("SELECT @@local_infile").scalar())

    def encode(self, rows: pa.RecordBatch) -> tuple[str, bytes] | list[bytes]:
        if not self._may_load:
            return self._inserts(rows)
        columns = [_escaped(self.texts(column), _TAB_ESCAPES).fill_null("\\N") for column in rows.columns]
        into = f"INTO TABLE {self.table_name} CHARACTER SET utf8mb4 ({self.names(rows.schema.names)})"
        return f"LOAD DATA LOCAL INFILE 'chunk' {into}", _joined(
            pc.binary_join_element_wise(*columns, "\t"), "\n"
        ) + b"\n"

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
        columns = [_escaped(self.texts(column), _QUOTE_ESCAPES).fill_null(_NULL) for column in rows.columns]
        for part in _parts(pc.binary_join_element_wise(*columns, "','")):
            yield (b"('" + _joined(part, "'),('") + b"')").replace(f"'{_NULL}'".encode(), b"NULL")


def _parts(lines: pa.Array) -> list[pa.Array]:
    if len(lines) == 1 or lines.nbytes <= _STATEMENT_BYTES:
        return [lines]
    return [*_parts(lines[: len(lines) // 2]), *_parts(lines[len(lines) // 2 :])]


def _escaped(texts: pa.Array, escapes: dict[str, str]) -> pa.Array:
    everything = _joined(texts.drop_null(), "")
    for special, escape in escapes.items():
        if special.encode() in everything:
            texts = pc.replace_substring(texts, special, escape)
    return texts


def _joined(texts: pa.Array, between: str) -> bytes:
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), between)
    return bytes(whole[0].as_buffer().to_pybytes())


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
