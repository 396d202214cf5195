"""Tells repeats from conflicts. A duplicate has a stored row's key and values; a conflict only its key."""

import json
from collections import deque
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from tminus.batch.chunks import Outcome
from tminus.batch.convert import convert
from tminus.batch.fields import Field, Kind
from tminus.batch.spellings import Spelling
from tminus.sql.bulk.base import Bulk, as_texts
from tminus.sql.plan import Plan

_STORED = Spelling(".", zone="UTC")
_NUL = pa.scalar("\0", pa.string())
_WIDE_WINDOW = 30_000  # rows
_FLOAT_TOLERANCE = 1e-5  # a column of single precision shows six digits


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
        return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, _NUL)

    def seen_lately(self, rows: pa.RecordBatch) -> pa.Array:
        """Which rows have the key of an earlier row nearby, as in the chunk before: it may be in flight."""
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
        while len(self._recent) > 1 and sum(map(len, self._recent)) - len(self._recent[0]) >= window:
            self._recent.popleft()
        return seen

    def is_first(self, rows: pa.RecordBatch) -> pa.Array:
        keys = self.of(rows)
        return pc.equal(pc.index_in(keys, keys, skip_nulls=True), pa.arange(0, len(keys))).fill_null(True)

    def judge(
        self, connection: Connection, rows: pa.RecordBatch, numbers: pa.Array
    ) -> tuple[Outcome, pa.Array]:
        """What becomes of the rows whose key is stored, and which rows those are."""
        keys, fields = self.of(rows), self._plan.table.fields
        names = [
            name for name in rows.schema.names if name not in self._plan.incidental or name in self.columns
        ]
        wanted = rows.select(self.columns).filter(keys.is_valid())
        found = self._bulk.find(connection, wanted, names) if wanted.num_rows else []
        if not found:
            return Outcome(), none_of(rows)
        texts = {
            name: pa.array(column, pa.string())
            for name, column in zip(names, zip(*found, strict=True), strict=True)
        }
        typed = pa.record_batch({name: convert(texts[name], fields[name], _STORED)[0] for name in names})
        places = pc.index_in(keys, self.of(typed), skip_nulls=True)
        is_stored = places.is_valid()
        rows, numbers, places = rows.filter(is_stored), numbers.filter(is_stored), places.drop_null()
        outcome = Outcome()
        for name in names:
            ours, theirs, their_texts = rows[name], typed[name].take(places), texts[name].take(places)
            both_empty = pc.and_(ours.is_null(), their_texts.is_null())
            for row in pc.indices_nonzero(
                pc.invert(pc.coalesce(pc.equal(ours, theirs), both_empty))
            ).to_pylist():
                if not _means_the_same(fields[name], ours[row].as_py(), theirs[row].as_py()):
                    reason = self._conflict(rows, row, name, their_texts[row].as_py())
                    outcome.refused.setdefault(numbers[row].as_py(), (name, reason))
        outcome.duplicates = rows.num_rows - len(outcome.refused)
        return outcome, is_stored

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


def _means_the_same(field: Field, ours: object, theirs: object) -> bool:
    """For values that travel as text, and that a database may spell in its own way."""
    if isinstance(ours, float) and isinstance(theirs, float):
        return field.bits == 32 and abs(ours - theirs) <= _FLOAT_TOLERANCE * abs(ours)
    if not isinstance(ours, str) or not isinstance(theirs, str):
        return False
    if field.kind == Kind.JSON:
        return bool(json.loads(ours, parse_float=Decimal) == json.loads(theirs, parse_float=Decimal))
    return field.kind == Kind.DECIMAL and Decimal(ours) == Decimal(theirs)
