"""SQLite: a prepared INSERT of many rows, run again and again."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection

from tminus.sql.bulk.base import Bulk, Texts, driver_of

_VALUES_IN_A_STATEMENT = 500

Statements = list[tuple[str, list[list[Any]]]]


class SQLiteBulk(Bulk):
    def encode(self, rows: pa.RecordBatch) -> Statements:
        width = rows.num_columns
        values: list[Any] = [None] * (rows.num_rows * width)
        for place, column in enumerate(rows.columns):
            values[place::width] = self._values(column)
        step = max(_VALUES_IN_A_STATEMENT // width, 1) * width
        whole = len(values) - len(values) % step
        # OR FAIL spares the statement's journal, as we roll back anyway, and overrides a table's ON CONFLICT.
        head = f"INSERT OR FAIL INTO {self.table_name} ({self.names(rows.schema.names)}) VALUES "
        row = f"({','.join('?' * width)})"
        return [
            (
                head + ",".join([row] * (step // width)),
                [values[at : at + step] for at in range(0, whole, step)],
            ),
            (head + row, [values[at : at + width] for at in range(whole, len(values), width)]),
        ]

    def send(self, connection: Connection, encoded: Statements) -> int:
        driver = driver_of(connection)
        return sum(driver.executemany(statement, values).rowcount for statement, values in encoded if values)

    def find(self, connection: Connection, keys: pa.RecordBatch, names: Sequence[str]) -> list[Texts]:
        shown = ", ".join(f"CAST({self.name(name)} AS TEXT)" for name in names)
        match = " AND ".join(f"{self.name(name)} = ?" for name in keys.schema.names)
        query, run = (
            f"SELECT {shown} FROM {self.table_name} WHERE {match} LIMIT 1",
            driver_of(connection).execute,
        )
        return [row for key in zip(*map(self._values, keys.columns), strict=True) for row in run(query, key)]

    def _values(self, column: pa.Array) -> list[Any]:
        is_native = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        values: list[Any] = (column if is_native else self.texts(column)).to_pylist()
        return values
