"""Tells repeats from conflicts. A duplicate has a stored row's key and values; a conflict only its key."""

import json
from array import array
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from tminus.batch.chunks import Outcome, Problems
from tminus.batch.values.convert import convert
from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling
from tminus.batch.values.texts import as_texts, scalar
from tminus.sql.bulk.base import Bulk
from tminus.sql.plan import Plan

_STORED = Spelling(".", zone="UTC")
_WIDE_WINDOW = 30_000  # rows


class Key:
    """Rows here are whole: they have the fixed columns too."""

    def __init__(self, plan: Plan, bulk: Bulk, columns: Sequence[str]) -> None:
        self._plan, self._bulk, self.columns = plan, bulk, list(columns)
        self._varying = [name for name in columns if name not in plan.fixed] or self.columns
        self._has_null = any(not plan.fixed[name].is_valid for name in columns if name in plan.fixed)
        self._recent: deque[pa.Array] = deque()
        self.has_met_repeats = False

    def of(self, rows: pa.RecordBatch) -> pa.Array:
        """One value for each row; NULL where a part is, as such a row repeats no other."""
        if self._has_null:
            return pa.nulls(rows.num_rows, pa.string())
        parts = [as_texts(rows[name]) for name in self._varying]
        return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, scalar("\0"))

    def seen_lately(self, rows: pa.RecordBatch, chunks: int) -> pa.Array:
        """Which rows have the key of a row nearby, as in the last `chunks`, which may be in flight."""
        keys = self.of(rows)
        earlier = sum(map(len, self._recent))
        nearby, seen = pa.concat_arrays([*self._recent, keys]), none_of(keys)
        if self.has_met_repeats or not _only_rises(nearby):
            firsts = pc.index_in(nearby, keys, skip_nulls=True)
            numbers = pa.arange(0, len(keys))
            seen = pc.not_equal(firsts[earlier:], numbers).fill_null(False)
            if firsts[:earlier].null_count < earlier:
                seen = pc.or_(seen, pc.is_in(numbers, firsts[:earlier].drop_null().cast(pa.int64())))
        self.has_met_repeats |= seen.true_count > 0
        self._recent.append(keys)
        window = _WIDE_WINDOW if self.has_met_repeats else 0
        while len(self._recent) > chunks and sum(map(len, self._recent)) - len(self._recent[0]) >= window:
            self._recent.popleft()
        return seen

    def is_first(self, rows: pa.RecordBatch) -> pa.Array:
        keys = self.of(rows)
        return pc.equal(pc.index_in(keys, keys, skip_nulls=True), pa.arange(0, len(keys))).fill_null(True)

    def judge(
        self, connection: Connection, rows: pa.RecordBatch, numbers: pa.Array
    ) -> tuple[Outcome, pa.Array]:
        """What becomes of the rows whose key is stored, and which rows those are."""
        is_stored, differences = self.compare(connection, rows)
        refused: Problems = {
            numbers[row].as_py(): (name, self._conflict(rows, row, name, stored))
            for row, (name, stored) in differences.items()
        }
        return Outcome(duplicates=is_stored.true_count - len(refused), refused=refused), is_stored

    def repeats_with_changes(self, rows: pa.RecordBatch) -> list[int]:
        """The rows that differ from the last one before them with their key."""
        columns = [as_texts(rows[name]).to_pylist() for name in self._compared(rows)]
        latest, changed = dict[str, tuple[object, ...]](), []
        for row, (key, values) in enumerate(
            zip(self.of(rows).to_pylist(), zip(*columns, strict=True), strict=True)
        ):
            if key is not None and latest.get(key, values) != values:
                changed.append(row)
            latest[key] = values
        return changed

    def _compared(self, rows: pa.RecordBatch) -> list[str]:
        return [
            name for name in rows.schema.names if name not in self._plan.incidental or name in self.columns
        ]

    def compare(
        self, connection: Connection, rows: pa.RecordBatch
    ) -> tuple[pa.Array, dict[int, tuple[str, str | None]]]:
        """Which rows' keys are stored; and by row, the first column that differs, with its stored value."""
        keys, fields, names = self.of(rows), self._plan.table.fields, self._compared(rows)
        wanted = rows.select(self.columns).filter(keys.is_valid())
        found = self._bulk.find(connection, wanted, names) if wanted.num_rows else []
        if not found:
            return none_of(rows), {}
        texts = {
            name: pa.array(column, pa.string())
            for name, column in zip(names, zip(*found, strict=True), strict=True)
        }
        typed = pa.record_batch({name: convert(texts[name], fields[name], _STORED)[0] for name in names})
        places = pc.index_in(keys, self.of(typed), skip_nulls=True)
        is_stored = places.is_valid()
        rows, numbers, places = rows.filter(is_stored), pc.indices_nonzero(is_stored), places.drop_null()
        differences: dict[int, tuple[str, str | None]] = {}
        for name in names:
            ours, theirs, their_texts = rows[name], typed[name].take(places), texts[name].take(places)
            both_empty = pc.and_(ours.is_null(), their_texts.is_null())
            unlike = pc.invert(pc.coalesce(pc.equal(ours, theirs), both_empty))
            sides = (side.filter(unlike).to_pylist() for side in (numbers, as_texts(ours), their_texts))
            for row, our_text, their_text in zip(*sides, strict=True):
                if row in differences:
                    continue
                if not _means_the_same(fields[name], our_text, their_text, self._plan.upsert):
                    differences[row] = name, their_text
        return is_stored, differences

    def _conflict(self, rows: pa.RecordBatch, row: int, name: str, stored: str | None) -> str:
        def shown(text: str | None) -> str:
            return "empty" if text is None else repr(text[:60])

        key = ", ".join(f"{column} {rows[column][row]}" for column in self._varying)
        ours = as_texts(rows[name][row : row + 1])[0].as_py()
        return f"is {shown(ours)}, but {shown(stored)} in the stored row with the same key ({key})"


def none_of(rows: pa.RecordBatch | pa.Array) -> pa.Array:
    """A mask that picks no row."""
    return pa.repeat(pa.scalar(False, pa.bool_()), len(rows))


def _only_rises(keys: pa.Array) -> bool:
    """Much cheaper than hashing, and enough for a file in the order of its key."""
    return bool(pc.less(keys[:-1], keys[1:]).true_count == len(keys) - 1)


def _means_the_same(field: Field, ours: str | None, theirs: str | None, is_upsert: bool) -> bool:
    """For values that a database may spell in its own way."""
    if ours is None or theirs is None:
        return False
    with suppress(ValueError, ArithmeticError):  # SQLite lets a column hold anything
        if field.kind == Kind.FLOAT and field.bits == 32:
            single, stored = array("f", [float(ours), float(theirs)])
            # MySQL shows six digits of a FLOAT. In doubt, an upsert writes.
            looks_the_same = not is_upsert and float(f"{single:.6g}") == float(theirs)
            return single == stored or looks_the_same
        if field.kind == Kind.JSON:
            return bool(json.loads(ours, parse_float=Decimal) == json.loads(theirs, parse_float=Decimal))
        return field.kind == Kind.DECIMAL and Decimal(ours) == Decimal(theirs)
    return False
