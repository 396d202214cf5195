"""Writers made of writers: several at once, or one chosen for each item."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import Chunk, OpenWriter, Outcome, Output, Redo, Scoped, Writer, write_within
from tminus.batch.code.faults import Faults
from tminus.batch.code.function_writer import FunctionWriter
from tminus.batch.listeners import check_function
from tminus.batch.values.fields import ANYTHING, Shape
from tminus.batch.values.items import to_items
from tminus.core.errors import UsageError
from tminus.store.database import Database
from tminus.store.repository import DEFAULT

AnyWriter = Writer | Callable[..., object] | Sequence["AnyWriter"]


def as_writer(given: AnyWriter) -> Writer:
    """A function writes, and a list is of writers that each get every item."""
    if isinstance(given, Writer):
        return given
    if isinstance(given, list | tuple):
        return _Several(tuple(map(as_writer, given)))
    if not callable(given):
        raise UsageError(
            f"a writer is a function, a list, a TableWriter, a FileWriter or the like, found {given!r}"
        )
    return FunctionWriter(given)


class _Composite(Writer):
    @property
    @abstractmethod
    def parts(self) -> Sequence[Writer]: ...

    def __post_init__(self) -> None:
        if not self.parts or len(self._databases) > 1:
            raise UsageError(
                "writers that share a step share its transaction, so it needs some, all on one database; "
                "give each database a step of its own"
            )

    @property
    def _databases(self) -> set[str]:
        return {part.database_name for part in self.parts if part.needs_database}

    @property
    def needs_database(self) -> bool:
        return bool(self._databases)

    @property
    def database_name(self) -> str:
        return next(iter(self._databases), DEFAULT)

    @property
    def redo(self) -> Redo:
        ways = {part.redo for part in self.parts}
        return ways.pop() if len(ways) == 1 else Redo.IMPOSSIBLE

    @property
    def table_names(self) -> set[str]:
        return {name for part in self.parts for name in part.table_names}


@dataclass(frozen=True)
class _Several(_Composite):
    writers: tuple[Writer, ...]

    @property
    def parts(self) -> Sequence[Writer]:
        return self.writers

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        return _OpenSeveral([part.open(faults, database, connection) for part in self.parts])


@dataclass(frozen=True)
class RoutingWriter(_Composite):
    """Gives each item to the writer under `choose(item)`. An item that has none is a reject."""

    choose: Callable[[Any], Hashable]
    writers: Mapping[Any, AnyWriter]

    def __post_init__(self) -> None:
        check_function("RoutingWriter's first argument", self.choose)
        super().__post_init__()

    @property
    def parts(self) -> Sequence[Writer]:
        return [as_writer(writer) for writer in self._distinct.values()]

    @property
    def _distinct(self) -> dict[int, AnyWriter]:
        return {id(writer): writer for writer in self.writers.values()}

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        places = {key: list(self._distinct).index(id(writer)) for key, writer in self.writers.items()}
        return _OpenRouting(
            [part.open(faults, database, connection) for part in self.parts], self.choose, places
        )


class _OpenComposite(OpenWriter):
    calls_user_code = True

    def __init__(self, parts: list[OpenWriter]) -> None:
        self._parts = parts
        fields = {field.name: field for part in reversed(parts) for field in part.shape.loosened().fields}
        self.shape = Shape(ANYTHING.target, tuple(fields.values()), takes_all=True)

    def prepare(self, chunk: Chunk) -> Chunk:
        return chunk

    @property
    def outputs(self) -> Sequence[Output]:
        return [output for part in self._parts for output in part.outputs]

    @property
    def tables(self) -> Sequence[Scoped]:
        return [table for part in self._parts for table in part.tables]


class _OpenSeveral(_OpenComposite):
    def write_with_care(self, connection: Connection, prepared: Chunk) -> Outcome:
        """An item that one writer refuses goes to none. The counts are the first writer's."""
        refusals, rows = Outcome(), list(range(len(prepared.rows)))
        # What cannot be rolled back comes last, when the others have had their say.
        lasting = [part for part in self._parts if not part.uses_database and not part.outputs]
        order = sorted(self._parts, key=lasting.__contains__)
        while True:
            with connection.begin_nested() as savepoint:
                chunk, outcomes = prepared.only(rows), {}
                for part in list(order):
                    outcome = outcomes[id(part)] = write_within(connection, part, part.prepare(chunk))
                    if part in lasting:
                        order.remove(part)  # it has written for good, and must not be called again
                    if outcome.refused:
                        savepoint.rollback()
                        break
                else:
                    return refusals.add(outcomes.get(id(self._parts[0]), Outcome(written=len(rows))))
            refusals.add(Outcome(refused=outcome.refused), rows)
            rows = [row for row in rows if row not in refusals.refused]


class _OpenRouting(_OpenComposite):
    def __init__(
        self, parts: list[OpenWriter], choose: Callable[[Any], Hashable], places: dict[Any, int]
    ) -> None:
        super().__init__(parts)
        self._choose, self._places = choose, places

    def write_with_care(self, connection: Connection, prepared: Chunk) -> Outcome:
        outcome, shares = Outcome(), defaultdict[int, list[int]](list)
        for row, key in enumerate(map(self._choose, to_items(prepared.rows))):
            if key in self._places:
                shares[self._places[key]].append(row)
            else:
                outcome.refused[row] = None, f"no writer is named for {key!r:.60}"
        for place, part in enumerate(self._parts):
            rows = shares[place]
            outcome.add(write_within(connection, part, part.prepare(prepared.only(rows))), rows)
        return outcome
