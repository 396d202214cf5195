"""FunctionWriter: any function as a step's writer."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from tminus.batch.chunks import Chunk, OpenWriter, Outcome, Redo, Writer
from tminus.batch.code.faults import Faults, reason_of
from tminus.batch.listeners import arguments_taken, check_function
from tminus.batch.values.items import to_items
from tminus.core.errors import BadItem
from tminus.store.database import Database, driver_error
from tminus.store.repository import DEFAULT
lazy from tminus.batch.values.copies import fresh_items


@dataclass(frozen=True, eq=False)
class FunctionWriter(Writer):
    """Calls `function(items)` or `function(items, step)`. `step.connection` is in the chunk's transaction."""

    function: Callable[..., object]
    _: KW_ONLY
    database: str = DEFAULT
    repeatable: bool = False  # writing an item again doubles nothing, so a reload may

    def __post_init__(self) -> None:
        check_function("a writer", self.function)

    def __eq__(self, other: object) -> bool:
        """Two callables may be equal, as two empty collectors are, and still write to different places."""
        is_same_function = isinstance(other, FunctionWriter) and other.function is self.function
        return is_same_function and vars(other) == vars(self)

    def __hash__(self) -> int:
        return id(self.function)

    @property
    def needs_database(self) -> bool:
        return self.database != DEFAULT

    @property
    def redo(self) -> Redo:
        return Redo.REWRITE if self.repeatable else Redo.IMPOSSIBLE

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        takes_step = arguments_taken(self.function) == 2
        if faults.step.job.options.dry_run:
            return OpenFunction(lambda _items: None, faults, database, uses_database=False)
        function = (lambda items: self.function(items, faults.step)) if takes_step else self.function
        return OpenFunction(function, faults, database, uses_database=takes_step)


class OpenFunction(OpenWriter):
    calls_user_code = begins_late = True

    def __init__(
        self, function: Callable[[list[Any]], object], faults: Faults, database: Database, uses_database: bool
    ) -> None:
        self._function, self._faults, self._database = function, faults, database
        self.uses_database = uses_database

    def prepare(self, chunk: Chunk) -> Chunk:
        return chunk

    def write_with_care(self, connection: Connection, prepared: Chunk) -> Outcome:
        step, outcome = self._faults.step, Outcome()
        self._connection = connection
        set_aside = len(prepared.unreadable) + len(prepared.unprocessed)
        room = max(self._faults.skip_limit - step.counts.rejected, 0) - set_aside
        # Without room the chunk will be rolled back, and a function cannot be.
        if room >= 0 or step.job.options.dry_run:
            self._settle(prepared, range(len(prepared.rows)), outcome, room)
        return outcome

    def _settle(self, chunk: Chunk, rows: range, outcome: Outcome, room: int) -> None:
        """Halve the items until the one that fails stands alone."""
        step = self._faults.step
        if not rows:
            return
        try:
            self._faults.attempt(partial(self._call, chunk, rows))
        except Exception as error:
            step.hooks.call("on_write_error", step, to_items(chunk.rows[rows.start : rows.stop]), error)
            if not self._faults.skips(error):
                raise
            if len(rows) == 1:
                outcome.refused[rows[0]] = None, reason_of(error)
                return
            is_full = len(outcome.refused) >= room and not step.job.options.dry_run
            if is_full and not self.uses_database:
                raise  # the halves that went through could not be taken back
            for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]):
                if len(outcome.refused) <= room or step.job.options.dry_run:
                    self._settle(chunk, half, outcome, room)
        else:
            outcome.written += len(rows)

    def _call(self, chunk: Chunk, rows: range) -> None:
        step, backend = self._faults.step, self._database.backend
        try:
            with step.undoing_on_error(), step.lending(self._connection, savepoint=True):
                self._function(fresh_items(chunk.rows[rows.start : rows.stop]))
        except Exception as error:
            step.rollbacks += 1
            if isinstance(error, DBAPIError) and backend.is_bad_row(driver_error(error)):
                raise BadItem(f"the database refuses it: {backend.message(driver_error(error))}") from error
            raise
