"""PostgreSQL: COPY, in binary where every column's type allows it."""

from collections.abc import Sequence
from typing import Any

import pgpq
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, text

from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.texts import as_full_texts, scalar
from tminus.sql.bulk.base import Bulk, Texts, driver_of
from tminus.sql.stored_table import StoredTable

_TYPES = text(
    "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute "
    "WHERE attrelid = CAST(:name AS regclass) AND attnum > 0"
)


class PostgresBulk(Bulk):
    def __init__(self, connection: Connection, table: StoredTable) -> None:
        super().__init__(connection, table)
        rows = connection.execute(_TYPES, {"name": self.table_name})
        self._types = {row.attname: row.format_type for row in rows}
        self._binary = {name for name, field in table.fields.items() if _has_binary_form(field)}

    def encode(self, rows: pa.RecordBatch) -> tuple[str, list[bytes]]:
        names = rows.schema.names
        statement = f"COPY {self.table_name} ({self.names(names)}) FROM STDIN"
        if self._binary.issuperset(names):
            encoder = pgpq.ArrowToPostgresBinaryEncoder(rows.schema)
            data = [encoder.write_header(), encoder.write_batch(rows), encoder.finish()]
            return f"{statement} (FORMAT binary)", data
        return f"{statement} (FORMAT csv)", [self.as_csv(rows.columns)]

    def send(self, connection: Connection, encoded: tuple[str, list[bytes]]) -> int:
        statement, data = encoded
        with driver_of(connection).cursor() as cursor:
            with cursor.copy(statement.encode()) as copy:
                for piece in data:
                    copy.write(memoryview(piece))
            return self._checked_count(cursor)

    def update(self, connection: Connection, rows: pa.RecordBatch, key: Sequence[str]) -> int:
        if pa.table(rows.select(key)).group_by(key, use_threads=False).aggregate([]).num_rows < rows.num_rows:
            return super().update(connection, rows, key)  # one statement would change a row only once
        given, equals = self._given(rows)
        changes = ", ".join(text for name, text in equals.items() if name not in key)
        match = " AND ".join(f"t.{equals[name]}" for name in key)
        # By one probe for each key, as in `find`. A partitioned table has each ctid once in each part.
        statement = (
            f"UPDATE {self.table_name} u SET {changes} FROM {given}, "
            f"LATERAL (SELECT t.tableoid AS part, t.ctid AS place FROM {self.table_name} t WHERE {match} "
            "OFFSET 0) AS found "
            "WHERE u.ctid = found.place AND u.tableoid = found.part"
        )
        with psycopg.RawCursor(driver_of(connection)) as cursor:
            return self._checked_count(cursor.execute(statement.encode(), self._arrays(rows), prepare=False))

    def _checked_count(self, cursor: psycopg.Cursor[Any]) -> int:
        count = cursor.rowcount
        if self.table.has_triggers:  # a deferred constraint must refuse its row now, not fail the commit
            cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
        return count

    def find(self, connection: Connection, keys: pa.RecordBatch, names: Sequence[str]) -> list[Texts]:
        # One probe of the index for each key. With a constant date in the query, the planner would
        # take the day that is being loaded for empty, and might scan all of it for every chunk.
        given, equals = self._given(keys)
        match = " AND ".join(f"t.{text}" for text in equals.values())
        shown = ", ".join(f"t.{self.name(name)}::text" for name in names)
        query = (
            f"SELECT found.* FROM {given}, "
            f"LATERAL (SELECT {shown} FROM {self.table_name} t WHERE {match} LIMIT 1) AS found"
        )
        with psycopg.RawCursor(driver_of(connection)) as cursor:
            return cursor.execute(query.encode(), self._arrays(keys), prepare=False).fetchall()

    def _given(self, rows: pa.RecordBatch) -> tuple[str, dict[str, str]]:
        """The SQL for rows that are bound as arrays, and for each column `name = value`."""
        arrays = ", ".join(f"${place}::text[]" for place in range(1, rows.num_columns + 1))
        aliases = ", ".join(f"k{place}" for place in range(rows.num_columns))
        equals = {
            name: f"{self.name(name)} = given.k{place}::{self._types[name]}"
            for place, name in enumerate(rows.schema.names)
        }
        return f"unnest({arrays}) AS given({aliases})", equals

    def _arrays(self, rows: pa.RecordBatch) -> list[str]:
        return [_array_literal(self.texts(column)) for column in rows.columns]

    def texts(self, values: pa.Array) -> pa.Array:
        return as_full_texts(values)


def _has_binary_form(field: Field) -> bool:
    if field.kind == Kind.FLOAT:
        return field.bits == 64
    return field.kind == Kind.TEXT or field.arrow_type != pa.string()


def _array_literal(texts: pa.Array) -> str:
    escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
    quoted = pc.binary_join_element_wise(scalar('"'), escaped, scalar('"'), scalar("")).fill_null(
        scalar("NULL")
    )
    return "{" + ",".join(quoted.to_pylist()) + "}"
