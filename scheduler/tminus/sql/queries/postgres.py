"""Streams a query out of PostgreSQL by COPY, with no Python object for a value."""

import select
from collections.abc import Mapping
from typing import Any

import psycopg
import pyarrow as pa
from pyarrow import csv
from sqlalchemy import Connection

from tminus.batch.code.statements import Statement
from tminus.batch.values.fields import KIND, Field, Kind
from tminus.batch.values.items import Rows
from tminus.core.errors import TminusError
from tminus.sql.bulk.base import driver_of
from tminus.sql.queries.cursors import Stream, checked_names
from tminus.store.database import Database

_KINDS = {
    **dict.fromkeys(("text", "varchar", "bpchar", "name"), Kind.TEXT),
    **dict.fromkeys(("int2", "int4", "int8"), Kind.INTEGER),
    **dict.fromkeys(("float4", "float8"), Kind.FLOAT),
    "numeric": Kind.DECIMAL,
    "bool": Kind.BOOLEAN,
    "date": Kind.DATE,
    "timestamp": Kind.TIMESTAMP,
    "timestamptz": Kind.INSTANT,
    "uuid": Kind.UUID,
}
_SPELLED_AS_WE_DO = (Kind.DECIMAL, Kind.DATE, Kind.TIMESTAMP)
_ENDED = -1


class CopyStream(Stream):
    """A query with a column of another type is read by an ordinary cursor."""

    def __init__(self, database: Database, sql: str, values: Mapping[str, Any], as_text: bool) -> None:
        super().__init__(database, sql, values)
        self._as_text = as_text
        self._schema: pa.Schema | None = None
        self._has_ended = False

    def _start(self, connection: Connection) -> None:
        statement, driver = Statement(self._sql), driver_of(connection)
        # COPY takes no parameters, so the driver quotes them.
        cursor = psycopg.ClientCursor(driver)
        compiled = statement.clause.compile(dialect=connection.dialect)
        query = cursor.mogrify(str(compiled), statement.bound(connection, self._values))
        described = cursor.execute(f"SELECT * FROM ({query}\n) tminus_rows LIMIT 0").description or []
        checked_names([column.name for column in described])
        fields = list(map(self._field, described))
        if any(field is None for field in fields):
            super()._start(connection)
            return
        self._schema, self._connection = pa.schema(fields), driver.pgconn
        self._connection.send_query(f"COPY ({query}\n) TO STDOUT (FORMAT csv)".encode())
        self._check(self._connection.get_result())

    def _field(self, column: psycopg.Column) -> pa.Field | None:
        known = psycopg.postgres.types.get(column.type_code)
        if known is None or known.oid != column.type_code or known.name not in _KINDS:
            return None
        kind = _KINDS[known.name]
        if self._as_text and kind in _SPELLED_AS_WE_DO:
            return pa.field(column.name, pa.string(), metadata={KIND: kind.name})
        return Field(column.name, kind, precision=column.precision, scale=column.scale).arrow_field

    def _fetch(self, count: int) -> Rows:
        if self._schema is None:
            return super()._fetch(count)
        lines = self._lines(count)
        data = b"".join([b"\n", *lines])  # Arrow would drop a byte order mark that begins the first value
        self._progress.add(len(lines), memoryview(data)[1:])
        if not lines:
            return pa.RecordBatch.from_pylist([], self._schema)
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(
                    column_names=self._schema.names, skip_rows=1, use_threads=False, block_size=len(data) + 2
                ),
                csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
                csv.ConvertOptions(
                    check_utf8=False,  # the server has
                    column_types=self._schema,
                    null_values=[""],
                    true_values=["t"],
                    false_values=["f"],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            raise TminusError(
                f"the query gives a value that has no Python form ({error}); cast it to text"
            ) from None
        return pa.record_batch(table.combine_chunks().to_batches()[0].columns, self._schema)

    def _lines(self, count: int) -> list[memoryview]:
        """Straight from libpq: psycopg's own loop takes several times as long for each row."""
        connection, lines = self._connection, list[memoryview]()
        get, add = connection.get_copy_data, lines.append
        while not self._has_ended and len(lines) < count:
            for _ in range(count - len(lines)):
                size, line = get(1)
                if size <= 0:
                    break
                add(line)
            if size == _ENDED:
                self._has_ended = True
                self._check(connection.get_result())
            elif not size:
                (poller := select.poll()).register(connection.socket, select.POLLIN)
                poller.poll()
                connection.consume_input()
        return lines

    def _check(self, result: Any) -> None:
        if result.status == psycopg.pq.ExecStatus.FATAL_ERROR:
            error = psycopg.errors.error_from_result(result)
            raise error if error.sqlstate else psycopg.OperationalError(str(error))
