"""What readers, writers and the chunk loop hand each other."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import pyarrow as pa
from sqlalchemy import Connection

from tminus.batch.fields import Shape
from tminus.core.accounting import Counts, Json, LoadedFile, Reject
from tminus.core.errors import TminusError
from tminus.store.database import Database
from tminus.store.journal import Entry, Target

if TYPE_CHECKING:
    from tminus.batch.context import JobContext

Origin = tuple[str, int, str]  # file, line, raw text


@dataclass(frozen=True)
class Chunk:
    rows: pa.RecordBatch
    origin: Callable[[int], Origin]  # of a row; asked only for rejects
    position: Json | None  # where to go on after this chunk
    unreadable: Sequence[Reject] = ()
    duplicates: int = 0  # items that the reader knows to be repeats
    files: Sequence[LoadedFile] = ()  # those that begin in this chunk
    done: float | None = None  # the share of the input that has been read

    def entry(self, outcome: "Outcome") -> Entry:
        refused = []
        for row, (column, reason) in sorted(outcome.refused.items()):
            file, line, raw = self.origin(row)
            refused.append(Reject(file, line, column, reason, raw))
        counts = Counts(
            read=self.rows.num_rows + len(self.unreadable) + self.duplicates,
            written=outcome.written,
            duplicates=self.duplicates + outcome.duplicates,
            rejected=len(self.unreadable) + len(refused),
        )
        return Entry(counts, self.position, self.files, self.unreadable, refused)


@dataclass
class Outcome:
    """What became of a chunk's rows."""

    written: int = 0
    duplicates: int = 0
    refused: dict[int, tuple[str | None, str]] = field(default_factory=dict)  # row: column, reason

    def add(self, other: "Outcome") -> "Outcome":
        self.written += other.written
        self.duplicates += other.duplicates
        self.refused |= other.refused
        return self


class Conflict(Exception):
    """The quick way to write did not work. Roll back, and write the chunk with care, in its turn."""


class ChangedInput(TminusError):
    """What was committed is no longer the beginning of the input."""


class OpenReader(Protocol):
    def verify(self, loaded: Sequence[LoadedFile]) -> None:
        """Raise ChangedInput unless the input begins with these files."""

    def chunks(self, size: int, position: Json | None) -> Generator[Chunk, None, None]:
        """The chunks after `position`. The same arguments give the same chunks."""


class Reader(Protocol):
    def open(self, context: "JobContext", shape: Shape, database: Database) -> OpenReader: ...

    def reread(self, shape: Shape, file: LoadedFile, line: int, text: str) -> Chunk:
        """Read a mended reject as if it stood in its file."""


class Sink(Protocol):
    """Where the chunk loop puts chunks: a writer, or a reload's stage."""

    can_overlap: bool  # may the next chunk be written before this one commits?

    def prepare(self, chunk: Chunk) -> Any:
        """The work that needs no database. Called once for each chunk, in order."""

    def write(self, connection: Connection, prepared: Any, wait_for_turn: Callable[[], None]) -> Outcome:
        """Write quickly, or raise Conflict. Earlier chunks are committed once `wait_for_turn` returns."""

    def write_with_care(self, connection: Connection, prepared: Any) -> Outcome:
        """Write as if row by row. Earlier chunks are committed."""


class OpenWriter(Sink, Protocol):
    shape: Shape
    target: Target

    def clear_scope(self, connection: Connection) -> int:
        """Delete the instance's rows."""

    def snapshot_scope(self, connection: Connection) -> Callable[[], dict[str, int]]:
        """Returns a function that counts the rows added, removed and altered since."""


class Writer(Protocol):
    @property
    def database(self) -> str: ...

    def open(self, context: "JobContext", database: Database, connection: Connection) -> OpenWriter: ...


def write_within(connection: Connection, writer: OpenWriter, prepared: Any) -> Outcome:
    """Write a chunk inside a longer transaction."""
    try:
        with connection.begin_nested():
            return writer.write(connection, prepared, lambda: None)
    except Conflict:
        return writer.write_with_care(connection, prepared)
