"""PostgreSQL: COPY, in binary where every column's type allows it."""

from collections.abc import Sequence

import pgpq
import psycopg
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, text

from tminus.batch.fields import Field, Kind
from tminus.sql.bulk.base import Bulk, Texts, as_texts, driver_of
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
            if self.table.has_triggers:  # a deferred constraint must refuse its row now, not fail the commit
                count = cursor.rowcount
                cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")
                return int(count)
            return int(cursor.rowcount)

    def find(self, connection: Connection, keys: pa.RecordBatch, names: Sequence[str]) -> list[Texts]:
        # One probe of the index for each key. With a constant date in the query, the planner would
        # take the day that is being loaded for empty, and might scan all of it for every chunk.
        arrays = ", ".join(f"${place}::text[]" for place in range(1, keys.num_columns + 1))
        aliases = ", ".join(f"k{place}" for place in range(keys.num_columns))
        match = " AND ".join(
            f"t.{self.name(name)} = wanted.k{place}::{self._types[name]}"
            for place, name in enumerate(keys.schema.names)
        )
        shown = ", ".join(f"t.{self.name(name)}::text" for name in names)
        query = (
            f"SELECT found.* FROM unnest({arrays}) AS wanted({aliases}), "
            f"LATERAL (SELECT {shown} FROM {self.table_name} t WHERE {match} LIMIT 1) AS found"
        )
        with psycopg.RawCursor(driver_of(connection)) as cursor:
            arguments = [_array_literal(self.texts(column)) for column in keys.columns]
            return cursor.execute(query.encode(), arguments, prepare=False).fetchall()

    def texts(self, values: pa.Array) -> pa.Array:
        is_instant = pa.types.is_timestamp(values.type) and values.type.tz
        return pc.binary_join_element_wise(as_texts(values), "Z", "") if is_instant else as_texts(values)


def _has_binary_form(field: Field) -> bool:
    if field.kind == Kind.FLOAT:
        return field.bits == 64
    return field.kind == Kind.TEXT or field.arrow_type != pa.string()


def _array_literal(texts: pa.Array) -> str:
    escaped = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), '"', '\\"')
    return '{"' + '","'.join(escaped.to_pylist()) + '"}'
