"""What a bulk path must provide, and the text form of values that they share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from sqlalchemy import Connection

from tminus.sql.stored_table import StoredTable

Texts = tuple[str | None, ...]
_PLAIN_SCALE = 6  # past this, Arrow writes a small decimal with an exponent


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


def as_texts(values: pa.Array) -> pa.Array:
    """Exact, and the same for equal values. An instant is given in UTC, without an offset."""
    kind = values.type
    if pa.types.is_timestamp(kind):
        naive = values.cast(pa.timestamp("us"))
        try:
            return naive.cast(pa.timestamp("s")).cast(pa.string())
        except pa.ArrowInvalid:
            return pc.replace_substring(naive.cast(pa.string()), ".000000", "")
    if pa.types.is_decimal(kind) and kind.scale > _PLAIN_SCALE:
        return pa.array(
            [None if value is None else f"{value:f}" for value in values.to_pylist()], pa.string()
        )
    if pa.types.is_boolean(kind):
        values = values.cast(pa.int8())
    return values.cast(pa.string())


def driver_of(connection: Connection) -> Any:
    return connection.connection.driver_connection
