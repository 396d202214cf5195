"""A block's records as typed rows and rejects, and the chunks that are gathered from them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa

from tminus.batch.chunks import Chunk, Origin
from tminus.batch.values.fields import Shape
from tminus.batch.values.fit import without
from tminus.core.accounting import Json, LoadedFile, Reject
from tminus.core.errors import BadFile
from tminus.core.masking import Sensitive
from tminus.files.layouts.base import BaseLayout
from tminus.files.layouts.blocks import Block, Header

_MOST_CHUNK_BYTES = 32 << 20


class Items:
    def __init__(self, file: str, block: Block, header: Header, layout: BaseLayout, shape: Shape) -> None:
        self.file, self.block = file, block
        self.lines: Sequence[int] = sorted([*block.lines, *block.faults]) if block.faults else block.lines
        problems: dict[int, tuple[str | None, str]] = {
            line: (None, fault) for line, fault in block.faults.items()
        }
        problems = block.problems | problems
        fields, spelling = {field.name: field for field in shape.fields}, layout.spelling(header)
        in_order = sorted(header.columns, key=header.columns.__getitem__) if shape.takes_all else fields
        described, columns, unfit = [pa.field("", pa.null())], [pa.nulls(len(block.lines))], set[int]()
        unfit.update(bisect_left(block.lines, line) for line in block.problems if line not in block.faults)
        secrets = dict(block.sensitive)
        for name in (name for name in in_order if name in header.columns):
            values, column = block.column(header.columns[name]), fields.get(name)
            if column and column.sensitive:
                secrets.setdefault(name, values)
            if column:
                values, reasons = layout.convert(values, column, spelling)
                for row, reason in reasons.items():
                    problems.setdefault(block.lines[row], (name, reason))
                unfit.update(reasons)
            if not column or column.fixed is None:
                described.append(column.arrow_field if column else pa.field(name, values.type))
                columns.append(values)
        # The first column only gives the length to a batch that has no other.
        self.rows, _numbers = without(pa.record_batch(columns, pa.schema(described)).remove_column(0), unfit)
        self.row_lines = block.lines
        if unfit:
            self.row_lines = list(block.lines)
            for row in sorted(unfit, reverse=True):
                del self.row_lines[row]
        self.sensitive = frozenset(secrets)
        self._masking = Sensitive(partial(_texts_of, list(secrets.values()))) if secrets else None
        self.rejects = [
            Reject(file, line, *problem, block.raw(line)).hiding(self.sensitive, line not in block.faults)
            for line, problem in sorted(problems.items())
        ]


def _texts_of(columns: list[Any]) -> Iterator[str]:
    for column in columns:
        values = column if isinstance(column, list) else column.to_pylist()
        yield from (str(value) for value in values if value is not None)


@dataclass
class Basket:
    """Gathers one chunk, from as many blocks and files as it takes."""

    room: int
    layout: BaseLayout
    shape: Shape
    files: list[LoadedFile] = field(default_factory=list)
    duplicates: int = 0
    is_empty: bool = True
    _rows: list[pa.RecordBatch] = field(default_factory=list)
    _rejects: list[Reject] = field(default_factory=list)
    # The first row here, the items, and the first row there.
    _sources: list[tuple[int, Items, int]] = field(default_factory=list)
    _row_count: int = 0
    _bytes: int = 0

    def add(self, items: Items, start: int, as_duplicates: bool = False) -> int:
        """Take items from number `start` on, as many as fit; returns the number of the first that is left."""
        end = min(start + self.room, len(items.lines))
        first, last = items.lines[start], items.lines[end - 1]
        self.room -= end - start
        self.is_empty = False
        if as_duplicates:
            self.duplicates += end - start
            return end
        low, high = bisect_left(items.row_lines, first), bisect_right(items.row_lines, last)
        self._sources.append((self._row_count, items, low))
        self._rows.append(self._like_the_first(items).slice(low, high - low))
        self._row_count += high - low
        self._rejects += [reject for reject in items.rejects if first <= reject.line <= last]
        self._bytes += items.block.size * (end - start) // len(items.lines)
        if self._bytes > _MOST_CHUNK_BYTES:
            self.room = 0
        return end

    def _like_the_first(self, items: Items) -> pa.RecordBatch:
        if not self._rows or items.rows.schema == (schema := self._rows[0].schema):
            return items.rows
        rows = items.rows.select(schema.names)  # another file may have them in another order
        if rows.schema.types != schema.types:
            raise BadFile(
                items.file, "has other types in its columns than the file before; state them with types="
            )
        return pa.record_batch(rows.columns, schema)

    def chunk(self, position: Json | None, done: float | None = None) -> Chunk:
        rows = (
            pa.concat_batches(self._rows) if len(self._rows) > 1 else (self._rows or [pa.record_batch({})])[0]
        )
        delivered = self.layout.deliver(rows, self.shape)
        found = self._rejects, self.duplicates, self.files
        sensitive = self._sources[0][1].sensitive if self._sources else frozenset()
        return Chunk(delivered, self._origin, position, *found, done, self.shape, sensitive=sensitive)

    def _origin(self, row: int) -> Origin:
        here, items, there = self._sources[bisect_right(self._sources, row, key=lambda source: source[0]) - 1]
        line = items.row_lines[there + row - here]
        return items.file, line, items.block.raw(line)
