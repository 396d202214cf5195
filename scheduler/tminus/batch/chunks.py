"""What readers, processors, writers and the chunk loop hand each other."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Connection
lazy import pyarrow as pa

from tminus.batch.values.fields import ANYTHING, Shape
from tminus.batch.values.items import Rows
from tminus.core.accounting import Counts, Json, LoadedFile, Reject
from tminus.core.errors import TminusError, UsageError
from tminus.store.database import Database
from tminus.store.journal import Entry, Target
from tminus.store.repository import DEFAULT
lazy from tminus.batch.code.faults import Faults
lazy from tminus.batch.context import StepContext

Origin = tuple[str, int, str]  # file, line, raw text
Problems = dict[int, tuple[str | None, str]]  # by row: column, reason


@dataclass(frozen=True)
class Chunk:
    rows: Rows
    origin: Callable[[int], Origin]  # of a row; asked only for rejects
    position: Json | None  # where to go on after this chunk
    unreadable: Sequence[Reject] = ()
    duplicates: int = 0  # items that the reader knows to be repeats
    files: Sequence[LoadedFile] = ()  # those that begin in this chunk
    done: float | None = None  # the share of the input that has been read
    typed_for: Shape | None = None  # the rows are known to fit this
    filtered: int = 0
    unprocessed: Sequence[Reject] = ()
    sensitive: Set[str] = frozenset()  # columns
    receipts: Sequence[Json] = ()  # of messages, so that one that comes again is known

    def rejects(self, problems: Mapping[int, tuple[str | None, str]]) -> list[Reject]:
        origins = ((self.origin(row), problem) for row, problem in sorted(problems.items()))
        return [
            Reject(file, line, *problem, raw).hiding(self.sensitive) for (file, line, raw), problem in origins
        ]

    def only(self, numbers: Sequence[int]) -> Chunk:
        """Some of the rows, for a writer."""
        if isinstance(self.rows, list):
            rows = [self.rows[number] for number in numbers]
        else:
            rows = self.rows.take(pa.array(numbers, pa.int64()))
        return replace(self, rows=rows, origin=lambda row: self.origin(numbers[row]))

    def entry(self, outcome: Outcome) -> Entry:
        set_aside = len(self.unreadable) + len(self.unprocessed)
        counts = Counts(
            read=len(self.rows) + set_aside + self.duplicates + self.filtered,
            written=outcome.written,
            duplicates=self.duplicates + outcome.duplicates,
            filtered=self.filtered,
            rejected=set_aside + len(outcome.refused),
        )
        refused = self.rejects(outcome.refused)
        return Entry(
            counts, self.position, self.files, self.unreadable, self.unprocessed, refused, self.receipts
        )


def empty_chunk(position: Json | None = None) -> Chunk:
    return Chunk([], lambda row: ("", 0, ""), position, done=1)


@dataclass
class Outcome:
    """What became of a chunk's rows."""

    written: int = 0
    duplicates: int = 0
    refused: Problems = field(default_factory=dict)

    def add(self, other: Outcome, numbers: Sequence[int] | None = None) -> Outcome:
        """If `other` is of some of the rows, `numbers` says which."""
        self.written += other.written
        self.duplicates += other.duplicates
        self.refused |= {row if numbers is None else numbers[row]: why for row, why in other.refused.items()}
        return self


class Conflict(Exception):
    """The quick way to write did not work. Roll back, and write the chunk with care, in its turn."""


class ChangedInput(TminusError):
    """What was committed is no longer the beginning of the input."""


class OpenReader(ABC):
    sensitive: Set[str] = frozenset()  # columns
    reads_in_turn = False  # it is asked for a chunk only once the one before is committed

    def verify(self, loaded: Sequence[LoadedFile]) -> None:  # noqa: B027 (most readers have no files)
        """Raise ChangedInput unless the input begins with these files."""

    @abstractmethod
    def chunks(self, size: int, position: Json | None) -> Generator[Chunk]:
        """The chunks after `position`."""


class Reader(ABC):
    @property
    def is_repeatable(self) -> bool:
        """Arrow batches, the same whatever the database holds. A reload can stage them."""
        return False

    @property
    def can_start_over(self) -> bool:
        return True

    def before_partitions(  # noqa: B027 (most readers have no files)
        self, step: StepContext, names: Set[str], loaded: Sequence[LoadedFile]
    ) -> None:
        """Get what the partitions share. They have values of these `names`, and have `loaded` these files."""

    @abstractmethod
    def open(self, faults: Faults, shape: Shape, database: Database) -> OpenReader:
        """`shape` is what the next in line takes, and `database` is where the checkpoint is."""

    def reread(self, shape: Shape, file: LoadedFile | None, line: int, text: str) -> Chunk:
        """Read a mended reject as if it stood in its file."""
        raise UsageError(
            "these rejects are not lines of a text file, so they cannot be applied; "
            "correct the input and use --reload, or dismiss them"
        )


class Sink(ABC):
    """Where the chunk loop puts chunks: a writer, or a reload's stage."""

    lanes = 1  # with more, later chunks are written before this one commits
    calls_user_code = False  # it is then called in the step's own thread, one chunk at a time
    settles_rows = False  # each row comes out as written, a duplicate or a reject
    uses_database = True
    begins_late = False  # its transaction begins with its first statement

    @abstractmethod
    def prepare(self, chunk: Chunk) -> Any:
        """The work that needs no database. Called once for each chunk, in order."""

    def write(self, connection: Connection, prepared: Any, wait_for_turn: Callable[[], None]) -> Outcome:
        """Write quickly, or raise Conflict. Earlier chunks are committed once `wait_for_turn` returns."""
        return self.write_with_care(connection, prepared)

    @abstractmethod
    def write_with_care(self, connection: Connection, prepared: Any) -> Outcome:
        """Write as if row by row. Earlier chunks are committed."""

    @property
    def outputs(self) -> Sequence[Output]:
        return ()


class Output(Protocol):
    """What a writer keeps outside the database. Its state commits with each chunk."""

    def resume(self, state: Json | None) -> None: ...

    def flush(self) -> Json:
        """Make the last write last, just before its commit."""

    @property
    def is_finished(self) -> bool: ...

    def finish(self, commit: Callable[[], None]) -> None:
        """After the last chunk. `commit` flushes and commits, as often as it takes."""

    def close(self) -> None: ...


class Scoped(Protocol):
    """A table, as far as its rows are this instance's."""

    target: Target

    def clear_scope(self, connection: Connection) -> int:
        """Delete the instance's rows."""

    def snapshot_scope(self, connection: Connection) -> Callable[[], dict[str, int]]:
        """Returns a function that counts the rows added, removed and altered since."""


class OpenWriter(Sink):
    shape: Shape = ANYTHING
    settles_rows = True

    @property
    def has_lasting_effects(self) -> bool:
        """A rollback does not take back all that it has written."""
        return not self.uses_database and not self.outputs

    @property
    def tables(self) -> Sequence[Scoped]:
        return ()

    @property
    def targets(self) -> list[Target]:
        return [table.target for table in self.tables]


class Redo(Enum):
    """How a reload replaces what a writer wrote."""

    SWAP = auto()
    REWRITE = auto()
    IMPOSSIBLE = auto()


class Writer(ABC):
    @property
    def database_name(self) -> str:
        """Where the step's checkpoint stands."""
        return str(getattr(self, "database", None) or DEFAULT)

    @property
    def needs_database(self) -> bool:
        return True

    @property
    def redo(self) -> Redo:
        return Redo.IMPOSSIBLE

    @property
    def leaves(self) -> Sequence[Writer]:
        """Those that do the writing, however deep they lie in lists and routes."""
        return [self]

    @property
    def table_names(self) -> set[str]:
        return set()

    def paths(self, step: StepContext) -> list[Path]:
        """The files that it would write."""
        return []

    @abstractmethod
    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter: ...


def write_within(connection: Connection, writer: OpenWriter, prepared: Any) -> Outcome:
    """Write a chunk inside a longer transaction."""
    try:
        with connection.begin_nested():
            return writer.write(connection, prepared, lambda: None)
    except Conflict:
        return writer.write_with_care(connection, prepared)
