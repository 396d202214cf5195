"""Writes chunks to a table: straight in while nothing is in the way, and with care when something is."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from tminus.batch.chunks import Chunk, Conflict, OpenWriter, Outcome, Problems, Scoped
from tminus.batch.values.fit import Fitter, without
from tminus.core.errors import UsageError
from tminus.core.logs import log
from tminus.sql import scope
from tminus.sql.bulk import bulk_for
from tminus.sql.bulk.base import RowsRefused
from tminus.sql.duplicates import Key, none_of
from tminus.sql.plan import Plan
from tminus.store.database import Database, driver_error

# Other lanes only wait for their commits: more at once would fight over the last pages of the index.
_SENDERS = 2


@dataclass(frozen=True)
class Prepared:
    rows: pa.RecordBatch  # those that fit
    numbers: pa.Array  # their places in the chunk
    unfit: Problems
    key: Key | None
    suspects: pa.Array  # rows that probably repeat a key
    encoded: Any  # the other rows; None if the table must be asked first


class OpenTable(OpenWriter):
    def __init__(self, plan: Plan, database: Database, connection: Connection) -> None:
        self.shape, self.target = plan.shape, plan.target
        self._plan, self._backend = plan, database.backend
        self._bulk, self._fitter = bulk_for(connection, plan.table), Fitter(plan.shape)
        self._keys = [Key(plan, self._bulk, columns) for columns in plan.keys]
        self._fixed: dict[str, pa.Array] = {}
        self._filled: list[str] = []
        self._sending = threading.Semaphore(_SENDERS)
        self._asks_first = not plan.is_key_enforced
        # Generated ids follow the order of writing, and a trigger may look at earlier rows.
        has_order = plan.shape.generated or plan.table.has_triggers or plan.upsert
        self.lanes = database.backend.lanes if plan.is_key_enforced and not has_order else 1
        if not plan.is_key_enforced and not any(
            set(index[: len(plan.keys[0])]) == set(plan.keys[0]) for index in plan.table.indexed
        ):
            log.warning(
                "the key has no index, so the load slows as the table grows", key=", ".join(plan.keys[0])
            )

    @property
    def tables(self) -> Sequence[Scoped]:
        return [self]

    def prepare(self, chunk: Chunk) -> Prepared | None:
        if not len(chunk.rows):
            return None
        rows, unfit = (chunk.rows, {}) if chunk.typed_for is self.shape else self._fitter.fit(chunk.rows)
        rows, numbers = without(self._with_fixed_columns(rows), unfit)
        self._filled = rows.schema.names
        if (key := self._key()) is None and self._plan.upsert:
            raise UsageError(
                f"an upsert into {self._plan.table} needs a key that the input fills; name it with key=[...]"
            )
        suspects = key.seen_lately(rows, max(self.lanes - 1, 1)) if key else none_of(rows)
        encoded = None if self._asks_first else self._encode_others(rows, suspects)
        return Prepared(rows, numbers, unfit, key, suspects, encoded)

    def write(
        self, connection: Connection, prepared: Prepared | None, wait_for_turn: Callable[[], None]
    ) -> Outcome:
        if prepared is None:
            return Outcome()
        rows, numbers, key, suspects, encoded = (
            prepared.rows,
            prepared.numbers,
            prepared.key,
            prepared.suspects,
            prepared.encoded,
        )
        if self._plan.upsert and (encoded is None or self._asks_first or suspects.true_count):
            return self.write_with_care(connection, prepared)
        outcome, held_back = Outcome(refused=dict(prepared.unfit)), suspects
        try:
            with self._noticing_refusals():
                if key and (encoded is None or self._asks_first):
                    others = pc.invert(suspects)
                    verdicts, is_stored = key.judge(connection, rows.filter(others), numbers.filter(others))
                    outcome.add(verdicts)
                    held_back, encoded = pc.replace_with_mask(suspects, others, is_stored), None
                    self._asks_first = bool(is_stored.true_count) or not self._plan.is_key_enforced
                if count := held_back.false_count:
                    encoded = self._encode_others(rows, held_back) if encoded is None else encoded
                    with self._sending:
                        outcome.written = _all_of(count, self._bulk.send(connection, encoded))
                if key and suspects.true_count:
                    wait_for_turn()
                    verdicts, is_stored = key.judge(
                        connection, rows.filter(suspects), numbers.filter(suspects)
                    )
                    if is_stored.false_count:
                        raise Conflict  # the row that it repeats was refused, so this one has its place
                    outcome.add(verdicts)
        except RowsRefused:
            raise Conflict from None
        return outcome

    def write_with_care(self, connection: Connection, prepared: Prepared | None) -> Outcome:
        if prepared is None:
            return Outcome()
        key = prepared.key
        outcome = self._settle(connection, key, prepared.rows, prepared.numbers)
        if key and (
            self._plan.upsert or outcome.duplicates + len(outcome.refused) > prepared.suspects.true_count
        ):
            key.has_met_repeats = self._asks_first = True
        return outcome.add(Outcome(refused=prepared.unfit))

    def _settle(
        self,
        connection: Connection,
        key: Key | None,
        rows: pa.RecordBatch,
        numbers: pa.Array,
        is_last_try: bool = False,
    ) -> Outcome:
        """Halve the rows until the one that the database refuses stands alone."""
        outcome, is_repeat = Outcome(), none_of(rows)
        try:
            with connection.begin_nested(), self._noticing_refusals():
                if key and self._plan.upsert:
                    return self._upsert(connection, key, rows)
                if key:
                    outcome, is_stored = key.judge(connection, rows, numbers)
                    rows, numbers = rows.filter(pc.invert(is_stored)), numbers.filter(pc.invert(is_stored))
                    is_repeat = pc.invert(key.is_first(rows))
                outcome.written = self._insert(connection, rows.filter(pc.invert(is_repeat)))
        except RowsRefused as refusal:
            if rows.num_rows > 1:
                half = rows.num_rows // 2
                outcome.add(self._settle(connection, key, rows[:half], numbers[:half]))
                return outcome.add(self._settle(connection, key, rows[half:], numbers[half:]))
            if key and not is_last_try:  # another partition may have stored its key since we looked
                return outcome.add(self._settle(connection, key, rows, numbers, is_last_try=True))
            return outcome.add(
                Outcome(refused={numbers[0].as_py(): (None, f"the database refuses it: {refusal}")})
            )
        if is_repeat.true_count:
            outcome.add(self._settle(connection, key, rows.filter(is_repeat), numbers.filter(is_repeat)))
        return outcome

    def _upsert(self, connection: Connection, key: Key, rows: pa.RecordBatch) -> Outcome:
        firsts = pc.indices_nonzero(key.is_first(rows))
        is_stored, differences = key.compare(connection, rows.take(firsts))
        written = self._insert(connection, rows.take(firsts.filter(pc.invert(is_stored))))
        changed = firsts.take(pa.array(list(differences), pa.int64())).to_pylist()
        changed += key.repeats_with_changes(rows) if len(firsts) < rows.num_rows else []
        if changed:
            found = self._bulk.update(
                connection, rows.take(pa.array(sorted(changed), pa.int64())), key.columns
            )
            written += _all_of(len(changed), min(found, len(changed)))
        return Outcome(written, duplicates=rows.num_rows - written)

    def _insert(self, connection: Connection, rows: pa.RecordBatch) -> int:
        return _all_of(rows.num_rows, self._bulk.insert(connection, rows)) if rows.num_rows else 0

    def clear_scope(self, connection: Connection) -> int:
        return scope.clear(connection, self._plan)

    def snapshot_scope(self, connection: Connection) -> Callable[[], dict[str, int]]:
        compare = scope.snapshot(connection, self._plan)
        return lambda: compare(key.columns if (key := self._key()) else [], self._filled)

    def _key(self) -> Key | None:
        return next((key for key in self._keys if set(key.columns) <= set(self._filled)), None)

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
