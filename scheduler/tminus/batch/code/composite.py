"""Writers made of writers: several at once, or one chosen for each item."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from tminus.batch.chunks import (
    Chunk,
    OpenWriter,
    Outcome,
    Output,
    Problems,
    Redo,
    Scoped,
    Writer,
    write_within,
)
from tminus.batch.code.faults import Faults
from tminus.batch.code.function_writer import FunctionWriter
from tminus.batch.context import StepContext
from tminus.batch.listeners import check_function
from tminus.batch.values.fields import ANYTHING, Shape
from tminus.batch.values.items import to_items
from tminus.core.errors import UsageError
from tminus.core.names import repeated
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
    def leaves(self) -> Sequence[Writer]:
        return [leaf for part in self.parts for leaf in part.leaves]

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

    def paths(self, step: StepContext) -> list[Path]:
        return [path for part in self.parts for path in part.paths(step)]


@dataclass(frozen=True)
class _Several(_Composite):
    writers: tuple[Writer, ...]

    @property
    def parts(self) -> Sequence[Writer]:
        return self.writers

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        return _OpenSeveral([part.open(faults, database, connection) for part in self.parts], faults.step)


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
        """Equal writers are one."""
        writers = list(map(as_writer, self.writers.values()))
        return [writer for place, writer in enumerate(writers) if writers.index(writer) == place]

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        parts = self.parts
        opened = [part.open(faults, database, connection) for part in parts]
        for name in repeated(name for part in opened for name in {target.name for target in part.targets}):
            raise UsageError(
                f"two routes have different writers for {name}, so its rows would not go in in their order; "
                "give the table one writer, and let a processor set what differs"
            )
        places = {key: parts.index(as_writer(writer)) for key, writer in self.writers.items()}
        return _OpenRouting(opened, self.choose, places)


class _OpenComposite(OpenWriter):
    calls_user_code = True

    def __init__(self, parts: list[OpenWriter]) -> None:
        self._parts = parts
        self.uses_database = any(part.uses_database for part in parts)
        fields = {field.name: field for part in reversed(parts) for field in part.shape.loosened().fields}
        self.shape = Shape(ANYTHING.target, tuple(fields.values()), takes_all=True)

    def prepare(self, chunk: Chunk) -> Chunk:
        return chunk

    @property
    def has_lasting_effects(self) -> bool:
        return any(part.has_lasting_effects for part in self._parts)

    @property
    def outputs(self) -> Sequence[Output]:
        return [output for part in self._parts for output in part.outputs]

    @property
    def tables(self) -> Sequence[Scoped]:
        return [table for part in self._parts for table in part.tables]


class _OpenSeveral(_OpenComposite):
    def __init__(self, parts: list[OpenWriter], step: StepContext) -> None:
        super().__init__(parts)
        self._step = step

    def write_with_care(self, connection: Connection, prepared: Chunk) -> Outcome:
        """An item that one writer refuses goes to none. The counts are the first writer's."""
        refused, by_database, before = Problems(), set[int](), self._step.snapshot()
        # What cannot be rolled back comes last, when the others have had their say.
        order = sorted(self._parts, key=lambda part: part.has_lasting_effects)
        while True:
            rows = [row for row in range(len(prepared.rows)) if row not in refused]
            with connection.begin_nested() as savepoint:
                chunk, outcomes = prepared.only(rows) if refused else prepared, {}
                for part in list(order):
                    outcome = outcomes[id(part)] = write_within(connection, part, part.prepare(chunk))
                    if not part.uses_database and not part.outputs:
                        order.remove(part)  # it has written for good, and must not be called again
                    if outcome.refused:
                        savepoint.rollback()
                        break
                else:
                    return Outcome(refused=refused).add(outcomes.get(id(self._parts[0]), Outcome(len(rows))))
            self._step.restore(before)
            now = {rows[row]: why for row, why in outcome.refused.items()}
            if len(order) == len(self._parts):  # a later row may have clashed only with one that is now out
                first = min(now)
                refused = {row: why for row, why in refused.items() if row < first or row not in by_database}
            by_database = by_database | now.keys() if part.uses_database else by_database - now.keys()
            refused |= now


class _OpenRouting(_OpenComposite):
    def __init__(
        self, parts: list[OpenWriter], choose: Callable[[Any], Hashable], places: dict[Any, int]
    ) -> None:
        super().__init__(parts)
        self._choose, self._places = choose, places

    def write_with_care(self, connection: Connection, prepared: Chunk) -> Outcome:
        outcome, shares = Outcome(), defaultdict[int, list[int]](list)
        for row, item in enumerate(to_items(prepared.rows)):
            if (key := self._choose(item)) in self._places:
                shares[self._places[key]].append(row)
            else:
                outcome.refused[row] = None, f"no writer is named for {key!r:.60}"
        for place, part in enumerate(self._parts):
            rows = shares[place]
            outcome.add(write_within(connection, part, part.prepare(prepared.only(rows))), rows)
        return outcome
