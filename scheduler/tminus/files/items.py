"""A block's records as typed rows and rejects, and the chunks that are gathered from them."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.chunks import Chunk, Origin
from tminus.batch.convert import convert
from tminus.batch.fields import Shape
from tminus.core.accounting import Json, LoadedFile, Reject
from tminus.files.header import Header
from tminus.files.layout import Delimited
from tminus.files.records import Block

_MOST_CHUNK_BYTES = 32 << 20


class Items:
    def __init__(self, file: str, block: Block, header: Header, layout: Delimited, shape: Shape) -> None:
        self.file, self.block = file, block
        self.lines: Sequence[int] = sorted([*block.lines, *block.faults]) if block.faults else block.lines
        problems: dict[int, tuple[str | None, str]] = {
            line: (None, fault) for line, fault in block.faults.items()
        }
        columns, unfit = {}, set[int]()
        spelling = layout.spelling(header.dialect.separator)
        for column in shape.fields:
            if column.name in header.columns:
                values, reasons = convert(block.texts.column(header.columns[column.name]), column, spelling)
                for row, reason in reasons.items():
                    problems.setdefault(block.lines[row], (column.name, reason))
                unfit.update(reasons)
                if column.fixed is None:
                    columns[column.name] = values
        self.rows = pa.record_batch(columns) if columns else block.texts.select([])
        self.row_lines = block.lines
        if unfit:
            fits = pc.invert(pc.is_in(pa.arange(0, len(block.lines)), pa.array(unfit, pa.int64())))
            self.rows = self.rows.filter(fits)
            self.row_lines = list(block.lines)
            for row in sorted(unfit, reverse=True):
                del self.row_lines[row]
        self.rejects = [
            Reject(file, line, *problem, block.raw(line)) for line, problem in sorted(problems.items())
        ]


@dataclass
class Basket:
    """Gathers one chunk, from as many blocks and files as it takes."""

    room: int
    files: list[LoadedFile] = field(default_factory=list)
    duplicates: int = 0
    is_empty: bool = True
    _rows: list[pa.RecordBatch] = field(default_factory=list)
    _rejects: list[Reject] = field(default_factory=list)
    _sources: list[tuple[int, Items, int]] = field(
        default_factory=list
    )  # first row here, items, first row there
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
        self._rows.append(items.rows.slice(low, high - low))
        self._row_count += high - low
        self._rejects += [reject for reject in items.rejects if first <= reject.line <= last]
        self._bytes += len(items.block.data) * (end - start) // len(items.lines)
        if self._bytes > _MOST_CHUNK_BYTES:
            self.room = 0
        return end

    def chunk(self, position: Json | None, done: float | None = None) -> Chunk:
        rows = (
            pa.concat_batches(self._rows) if len(self._rows) > 1 else (self._rows or [pa.record_batch({})])[0]
        )
        return Chunk(rows, self._origin, position, self._rejects, self.duplicates, self.files, done)

    def _origin(self, row: int) -> Origin:
        here, items, there = self._sources[bisect_right(self._sources, row, key=lambda source: source[0]) - 1]
        line = items.row_lines[there + row - here]
        return items.file, line, items.block.raw(line)
