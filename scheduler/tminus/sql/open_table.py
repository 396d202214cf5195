"""Writes chunks to a table: straight in while nothing is in the way, and with care when something is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from tminus.batch.chunks import Chunk, Conflict, Outcome
from tminus.core.logs import log
from tminus.sql import scope
from tminus.sql.bulk import bulk_for
from tminus.sql.bulk.base import RowsRefused
from tminus.sql.duplicates import Key, none_of
from tminus.sql.plan import Plan
from tminus.store.database import Database, driver_error


@dataclass(frozen=True)
class Prepared:
    rows: pa.RecordBatch
    suspects: pa.Array  # rows that probably repeat a key
    encoded: Any  # the other rows; None if the table must be asked first


class OpenTable:
    def __init__(self, plan: Plan, database: Database, connection: Connection) -> None:
        self.shape, self.target = plan.shape, plan.target
        self._plan, self._backend = plan, database.backend
        self._bulk = bulk_for(connection, plan.table)
        self._key: Key | None = None
        self._fixed: dict[str, pa.Array] = {}
        self._filled: list[str] = []
        self._is_key_enforced = all(set(key) in map(set, plan.table.unique) for key in plan.keys)
        self._asks_first = not self._is_key_enforced
        # Generated ids follow the order of writing, and a trigger may look at earlier rows.
        has_order = plan.shape.generated or plan.table.has_triggers
        self.can_overlap = self._is_key_enforced and not has_order and database.backend.kind != "sqlite"
        if not self._is_key_enforced and not any(
            set(index[: len(plan.keys[0])]) == set(plan.keys[0]) for index in plan.table.indexed
        ):
            log.warning(
                "the key has no index, so the load slows as the table grows", key=", ".join(plan.keys[0])
            )

    def prepare(self, chunk: Chunk) -> Prepared | None:
        if not chunk.rows.num_rows:
            return None
        rows = self._with_fixed_columns(chunk.rows)
        if not self._filled:
            self._filled = rows.schema.names
            columns = next((key for key in self._plan.keys if set(key) <= set(self._filled)), None)
            self._key = Key(self._plan, self._bulk, columns) if columns else None
        suspects = self._key.seen_lately(rows) if self._key else none_of(rows)
        return Prepared(rows, suspects, None if self._asks_first else self._encode_others(rows, suspects))

    def write(
        self, connection: Connection, prepared: Prepared | None, wait_for_turn: Callable[[], None]
    ) -> Outcome:
        if prepared is None:
            return Outcome()
        rows, suspects, encoded = prepared.rows, prepared.suspects, prepared.encoded
        numbers, outcome, held_back = pa.arange(0, rows.num_rows), Outcome(), suspects
        try:
            with self._noticing_refusals():
                if self._key and (encoded is None or self._asks_first):
                    others = pc.invert(suspects)
                    outcome, is_stored = self._key.judge(
                        connection, rows.filter(others), numbers.filter(others)
                    )
                    held_back = pc.replace_with_mask(suspects, others, is_stored)
                    self._asks_first = bool(is_stored.true_count) or not self._is_key_enforced
                    encoded = self._encode_others(rows, held_back)
                if count := held_back.false_count:
                    outcome.written = _all_of(count, self._bulk.send(connection, encoded))
                if self._key and suspects.true_count:
                    wait_for_turn()
                    verdicts, is_stored = self._key.judge(
                        connection, rows.filter(suspects), numbers.filter(suspects)
                    )
                    if (
                        is_stored.false_count
                    ):  # the row that it repeats was refused, so this one has its place
                        raise Conflict
                    outcome.add(verdicts)
        except RowsRefused:
            raise Conflict from None
        return outcome

    def write_with_care(self, connection: Connection, prepared: Prepared | None) -> Outcome:
        if prepared is None:
            return Outcome()
        outcome = self._settle(connection, prepared.rows, pa.arange(0, prepared.rows.num_rows))
        if self._key and outcome.duplicates + len(outcome.refused) > prepared.suspects.true_count:
            self._key.has_met_repeats = self._asks_first = True
        return outcome

    def _settle(self, connection: Connection, rows: pa.RecordBatch, numbers: pa.Array) -> Outcome:
        """Halve the rows until the one that the database refuses stands alone."""
        outcome, is_repeat = Outcome(), none_of(rows)
        try:
            with connection.begin_nested(), self._noticing_refusals():
                if self._key:
                    outcome, is_stored = self._key.judge(connection, rows, numbers)
                    rows, numbers = rows.filter(pc.invert(is_stored)), numbers.filter(pc.invert(is_stored))
                    is_repeat = pc.invert(self._key.is_first(rows))
                if count := is_repeat.false_count:
                    outcome.written = _all_of(
                        count, self._bulk.insert(connection, rows.filter(pc.invert(is_repeat)))
                    )
        except RowsRefused as refusal:
            if rows.num_rows == 1:
                return outcome.add(
                    Outcome(refused={numbers[0].as_py(): (None, f"the database refuses it: {refusal}")})
                )
            half = rows.num_rows // 2
            outcome.add(self._settle(connection, rows[:half], numbers[:half]))
            return outcome.add(self._settle(connection, rows[half:], numbers[half:]))
        if is_repeat.true_count:
            outcome.add(self._settle(connection, rows.filter(is_repeat), numbers.filter(is_repeat)))
        return outcome

    def clear_scope(self, connection: Connection) -> int:
        return scope.clear(connection, self._plan)

    def snapshot_scope(self, connection: Connection) -> Callable[[], dict[str, int]]:
        compare = scope.snapshot(connection, self._plan)
        return lambda: compare(self._key.columns if self._key else [], self._filled)

    def _with_fixed_columns(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        for name, value in self._plan.fixed.items():
            if len(self._fixed.get(name, ())) < rows.num_rows:
                self._fixed[name] = pa.repeat(value, rows.num_rows)
            rows = rows.append_column(name, self._fixed[name][: rows.num_rows])
        return rows

    def _encode_others(self, rows: pa.RecordBatch, held_back: pa.Array) -> Any:
        if not held_back.false_count:
            return ()
        return self._bulk.encode(rows.filter(pc.invert(held_back)) if held_back.true_count else rows)

    @contextmanager
    def _noticing_refusals(self) -> Iterator[None]:
        """An outage or a fault of ours is never taken for a bad row."""
        try:
            yield
        except (DBAPIError, self._backend.driver_error) as error:
            if self._backend.is_bad_row(driver_error(error)):
                raise RowsRefused(self._backend.message(driver_error(error))) from error
            raise


def _all_of(sent: int, taken: int) -> int:
    if taken != sent:
        raise RowsRefused("a trigger or a rule dropped it")
    return taken
