"""What a bulk path must provide."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from pyarrow import csv
from sqlalchemy import Connection

from tminus.batch.values.texts import as_texts
from tminus.sql.stored_table import StoredTable

Texts = tuple[str | None, ...]


class RowsRefused(Exception):
    """The database raised no error, but did not store every row as it was."""


class Bulk(ABC):
    def __init__(self, connection: Connection, table: StoredTable) -> None:
        self.table = table
        self.quote = connection.dialect.identifier_preparer.quote_identifier

    @abstractmethod
    def encode(self, rows: pa.RecordBatch) -> Any:
        """The work that needs no connection."""

    @abstractmethod
    def send(self, connection: Connection, encoded: Any) -> int:
        """Insert, and return how many rows the database took."""

    @abstractmethod
    def find(self, connection: Connection, keys: pa.RecordBatch, names: Sequence[str]) -> list[Texts]:
        """The named columns, as text, of the stored rows that have these keys."""

    def insert(self, connection: Connection, rows: pa.RecordBatch) -> int:
        """Like `send`, but a refusal comes in the database's own words."""
        return self.send(connection, self.encode(rows))

    def update(self, connection: Connection, rows: pa.RecordBatch, key: Sequence[str]) -> int:
        """Set the other columns of the rows that have these keys, in order. Returns how many it found."""
        table = sa.table(self.table.name, *map(sa.column, rows.schema.names), schema=self.table.schema)
        # Without a type, so that the database reads a text as the column's.
        bound = {
            name: sa.bindparam(f"tminus_{n}", type_=sa.types.NullType())
            for n, name in enumerate(rows.schema.names)
        }
        statement = sa.update(table).where(*(table.c[name] == bound[name] for name in key))
        statement = statement.values({name: value for name, value in bound.items() if name not in key})
        names = [value.key for value in bound.values()]
        return connection.execute(
            statement, pa.record_batch(list(map(self.bindable, rows.columns)), names).to_pylist()
        ).rowcount

    def bindable(self, values: pa.Array) -> pa.Array:
        is_native = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
        return values if is_native else self.texts(values)

    def texts(self, values: pa.Array) -> pa.Array:
        return as_texts(values)

    def as_csv(self, columns: Sequence[pa.Array], null: str = "", line_end: str = "\n") -> bytes:
        """Every value stands in quotes, and `null` does not."""
        output = pa.BufferOutputStream()
        options = csv.WriteOptions(include_header=False, null_string=null, eol=line_end, batch_size=5000)
        csv.write_csv(pa.record_batch([self.texts(c) for c in columns], [""] * len(columns)), output, options)
        return bytes(output.getvalue().to_pybytes())

    def name(self, identifier: str) -> str:
        """Quoted for a statement that the driver sends as it is."""
        return self.quote(identifier).replace("%%", "%")

    def names(self, identifiers: Sequence[str]) -> str:
        return ", ".join(map(self.name, identifiers))

    @property
    def table_name(self) -> str:
        return ".".join(self.name(part) for part in (self.table.schema, self.table.name) if part)


def driver_of(connection: Connection) -> Any:
    return connection.connection.driver_connection
