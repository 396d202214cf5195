"""SQLite: a prepared INSERT of many rows, run again and again."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from sqlalchemy import Connection

from tminus.sql.bulk.base import Bulk, Texts, driver_of

_ROWS_IN_A_STATEMENT = (500, 50, 5, 1)  # few sizes, so that each is compiled once
_MOST_VALUES = 32_766


class Encoded(NamedTuple):
    names: list[str]
    constants: list[Any]  # of the first columns: each is bound once for a whole statement
    columns: list[pa.Array]
    row_count: int


class SQLiteBulk(Bulk):
    def encode(self, rows: pa.RecordBatch) -> Encoded:
        constant = [name for name in rows.schema.names if _is_constant(rows[name])]
        varying = [name for name in rows.schema.names if name not in constant]
        return Encoded(
            constant + varying,
            [self.bindable(rows[name][:1])[0].as_py() for name in constant],
            [self.bindable(rows[name]) for name in varying],
            rows.num_rows,
        )

    def send(self, connection: Connection, encoded: Encoded) -> int:
        names, constants, columns, count = encoded
        # OR FAIL spares the statement's journal, as we roll back anyway, and overrides a table's ON CONFLICT.
        head = f"INSERT OR FAIL INTO {self.table_name} ({self.names(names)}) VALUES "
        row = ",".join([*(f"?{place + 1}" for place in range(len(constants))), *"?" * len(columns)])
        driver, done, taken = driver_of(connection), 0, 0
        for size in (size for size in _ROWS_IN_A_STATEMENT if size * len(names) <= _MOST_VALUES):
            statement = head + ",".join([f"({row})"] * size)
            while done + size <= count:
                # Made just before they are bound: objects from another thread would miss the CPU's cache.
                values = constants + [None] * (size * len(columns))
                for place, column in enumerate(columns, len(constants)):
                    values[place :: len(columns)] = column.slice(done, size).to_pylist()
                taken += driver.execute(statement, values).rowcount
                done += size
        return taken

    def find(self, connection: Connection, keys: pa.RecordBatch, names: Sequence[str]) -> list[Texts]:
        shown = ", ".join(f"CAST({self.name(name)} AS TEXT)" for name in names)
        match = " AND ".join(f"{self.name(name)} = ?" for name in keys.schema.names)
        query, run = (
            f"SELECT {shown} FROM {self.table_name} WHERE {match} LIMIT 1",
            driver_of(connection).execute,
        )
        values = (self.bindable(column).to_pylist() for column in keys.columns)
        return [row for key in zip(*values, strict=True) for row in run(query, key)]


def _is_constant(column: pa.Array) -> bool:
    return bool(column[1:].equals(column[:-1]))
