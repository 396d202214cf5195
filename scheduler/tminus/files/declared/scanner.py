"""Reads a declared file's blocks. Each line ends up as a row, a record or a fault, or is blank."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.texts import bytes_of
from tminus.core.accounting import Json
from tminus.core.errors import BadFile
from tminus.files.declared import names
from tminus.files.declared.cells import Cells
from tminus.files.declared.columns import FILE, LINE, Text
from tminus.files.declared.cutting import Cut, Separated, Widths, split_lines
from tminus.files.declared.events import Event, EventReader
from tminus.files.declared.layout import Layout
from tminus.files.declared.marks import HEADER, NAMES, NOTHING, Marker, is_blank
from tminus.files.declared.records import Record
from tminus.files.layouts import records
from tminus.files.layouts.base import TextLayout
from tminus.files.layouts.blocks import Block, Header
from tminus.files.layouts.dialect import Dialect


@dataclass
class State:
    """What a block needs to know of the lines before it. It is part of a position."""

    separator: str = ","
    names: list[str] = field(default_factory=list)  # of a row's values
    carried: dict[str, str | None] = field(default_factory=dict)
    header: str = ""
    padded: bool = False  # a space follows each separator


@dataclass(frozen=True)
class Top:
    """What the head of a file has shown."""

    name: str  # of the date's file
    near: date | None
    first: int = 0  # the line that is the layout's first_line
    above: int = 0  # the header's line


@dataclass(kw_only=True)
class Sheet(Block):
    cells: Cells = field(init=False)
    events: list[Event] = field(default_factory=list)
    # A segment is what lies between two events. This counts the records that are only passed over.
    passed: Counter[tuple[int, str]] = field(default_factory=Counter)
    segments: pa.Array = None  # of each row
    columns_in_file: Sequence[str] = ()
    is_last: bool = False
    settle: Any = None  # notes the problems of the cut, once the columns are taken


class Scanner:
    """For one file. Without `only`, all columns can be asked for."""

    def __init__(
        self, layout: Layout, text: TextLayout, top: Top, state: State, only: set[str] | None = None
    ) -> None:
        self._layout, self._text, self._top, self._state, self._only = layout, text, top, state, only
        self._codec = text.reading_codec if layout.is_fixed else None
        self._marker = Marker(layout, state.separator, self._codec or "utf-8")
        self.spelling = layout.spelling(state.separator)
        self._events = EventReader(layout, top.name, state.separator, self._codec, self.spelling, top.near)
        self._openers = {record.since for record in layout.records}

    def parse(self, raw: bytes, first_line: int, is_last: bool) -> Sheet:
        data = raw if self._codec else self._text.to_utf8(raw)
        every = lines = split_lines(data)
        marks = self._marker.marks(lines)
        before: Json = {**vars(self._state), "carried": dict(self._state.carried)}
        count, above = self._mark_by_place(lines, marks, first_line, is_last)
        lines, marks = lines[:count], {index: mark for index, mark in marks.items() if index < count}
        sheet = Sheet(data, first_line, count, state=before, is_last=is_last and count == len(every))
        sheet.decode = self._text.to_utf8 if self._codec else None
        is_quoted = self._layout.has_quotes and not self._codec
        cut = self._cut_quoted(sheet, lines, marks) if is_quoted else self._cut(sheet, lines, marks)
        sheet.lines_left_over = len(every) - sheet.line_count
        self._note_records(sheet, lines, marks, above)
        self._add_cells(sheet, cut)
        return sheet

    def _mark_by_place(
        self, lines: pa.Array, marks: dict[int, Record], first_line: int, is_last: bool
    ) -> tuple[int, dict[int, bytes]]:
        """Returns how many lines this block takes, and the names above some of them."""
        layout, top, count = self._layout, self._top, len(lines)

        def filled(places: range) -> int | None:
            return next((at for at in places if not is_blank(lines[at].as_py(), self._state.separator)), None)

        for index in range(min(top.above - first_line + 1, count)):
            marks[index] = NOTHING if index == top.above - first_line else marks.get(index, NOTHING)
        if layout.first_record and first_line <= top.first < first_line + count:
            marks[top.first - first_line] = layout.first_record
        if layout.last_record and (last := filled(range(count - 1, -1, -1))) is not None:
            if not is_last:
                count = last  # only the next block can tell
            elif last not in marks:
                marks[last] = layout.last_record
        above: dict[int, bytes] = {}
        for index in sorted(index for index, mark in marks.items() if mark is NAMES or mark is HEADER):
            line = lines[index].as_py()
            if index >= count:
                break
            if marks[index] is HEADER:
                found = names.names_in(layout, line, self._state.separator)
                if found != self._state.names and index:  # a block has one set of names
                    return index, above
                names.places_of(layout.in_file, found, top.name, first_line + index)
                self._state.names = found
            elif (below := filled(range(index + 1, count))) is not None:
                begun = (each for each in layout.records if each.under and each.under.encode() in line)
                marks[below], above[below] = next(begun), line
            elif not is_last:
                return index, above
        return count, above

    def _cut_quoted(self, sheet: Sheet, lines: pa.Array, marks: dict[int, Record]) -> Cut:
        state, first = self._state, sheet.first_line
        header = Header(Dialect(state.separator, len(state.names), state.padded), {}, state.header.encode())
        while True:
            data = bytes_of(pc.if_else(_mask(marks, len(lines)), b"\n", lines) if marks else lines)
            block = records.parse(data, header, self._layout.encoding, first, sheet.is_last)
            within = [at - first + more for at, span in block.spans.items() for more in range(1, span)]
            if not (mistaken := marks.keys() & within):  # a value's lines that look like records
                break
            for index in mistaken:
                del marks[index]
        for index in [index for index in marks if index >= block.line_count]:
            del marks[index]
        texts, sheet.lines, sheet.faults, sheet.spans = block.texts, block.lines, block.faults, block.spans
        sheet.line_count = block.line_count
        is_row = pc.equal(texts.column(0), self._layout.rows).fill_null(False) if self._layout.rows else None
        if self._used < len(state.names):
            is_closed = texts.column(len(state.names) - 1).is_null()
            is_row = is_closed if is_row is None else pc.and_(is_row, is_closed)
        if is_row is not None and is_row.false_count:
            numbers = pa.array(sheet.lines, pa.int64())
            sheet.faults |= dict.fromkeys(numbers.filter(pc.invert(is_row)).to_pylist(), self._no_row)
            texts, sheet.lines = texts.filter(is_row), numbers.filter(is_row).to_pylist()
        return Cut(texts.column)

    def _cut(self, sheet: Sheet, lines: pa.Array, marks: dict[int, Record]) -> Cut:
        layout, state, first = self._layout, self._state, sheet.first_line
        numbers: Sequence[int] = range(first, first + len(lines))
        is_row = pc.invert(_mask(marks, len(lines)))
        if layout.rows:
            is_typed = pc.match_substring_regex(lines, self._marker.begins(layout.rows))
            strangers = pc.indices_nonzero(pc.and_not(is_row, is_typed)).to_pylist()
            sheet.faults |= {first + index: self._no_row for index in strangers}
            is_row = pc.and_(is_row, is_typed)
        if state.header and not layout.is_fixed and state.header.encode() in sheet.data:
            repeats = pc.and_(is_row, pc.starts_with(lines, state.header))
            sheet.faults |= {
                first + at: "repeats the header" for at in pc.indices_nonzero(repeats).to_pylist()
            }
            is_row = pc.and_not(is_row, repeats)
        if is_row.false_count:
            lines, numbers = lines.filter(is_row), pc.add(pc.indices_nonzero(is_row), first).to_pylist()
        places = self._places
        cut = self._cutter(places).cut(
            lines, [places[name] for name in places if name in (self._only or places)]
        )
        sheet.faults |= {numbers[row]: fault for row, fault in cut.faults.items()}
        sheet.lines = [line for line in numbers if line not in sheet.faults] if cut.faults else numbers
        return cut

    def _cutter(self, places: dict[str, int]) -> Separated | Widths:
        layout, state = self._layout, self._state
        if self._codec:
            widths = [column.width for column in layout.in_file]
            whole = [place for place, column in enumerate(layout.in_file) if not isinstance(column, Text)]
            return Widths(widths, layout.rows, layout.gap, layout.trimmed, self._codec, whole)
        marks = state.separator.encode(), layout.prefix.encode()
        return Separated(*marks, len(state.names), self._used, places.get(layout.absorbs), layout.encoding)

    @property
    def _no_row(self) -> str:
        return "is of no type that the layout knows" if self._layout.rows else "has a value too many"

    @property
    def _used(self) -> int:
        """A row may close with a separator."""
        is_closed = not self._state.names[-1] and len(self._state.names) > 1
        return len(self._state.names) - is_closed

    @property
    def _places(self) -> dict[str, int]:
        """Of the declared columns, and of the header's others under their own names."""
        layout, found = self._layout, self._state.names
        if not layout.has_header:
            return {name: place for place, name in enumerate(found)}
        declared = zip(
            layout.in_file, names.places_of(layout.in_file, found, self._top.name, None), strict=True
        )
        places = {column.name: place for column, place in declared if place is not None}
        taken = {*places.values(), *([0] if layout.rows else [])}
        return {name: at for at, name in enumerate(found) if name and at not in taken} | places

    def _note_records(
        self, sheet: Sheet, lines: pa.Array, marks: dict[int, Record], above: dict[int, bytes]
    ) -> None:
        kinds = set(marks.values()) - {NOTHING, NAMES, HEADER}
        eventful = {each for each in kinds if each.fields or each.is_required or each.tag in self._openers}
        places = sorted(index for index, mark in marks.items() if mark in eventful) if eventful else []
        texts = lines.take(pa.array(places, pa.int64())).to_pylist()
        for index, text in zip(places, texts, strict=True):
            sheet.events.append(Event(marks[index], sheet.first_line + index, text, above.get(index, b"")))
        self._events.read(sheet.events)
        for kind in kinds - eventful:
            sheet.passed.update(
                (bisect_left(places, at), kind.tag) for at, mark in marks.items() if mark is kind
            )
        if places:
            starts = pa.array([event.line for event in sheet.events], pa.int64())
            sheet.segments = pc.search_sorted(starts, _as_array(sheet.lines))
        else:
            sheet.segments = pa.repeat(pa.scalar(0, pa.uint64()), len(sheet.lines))

    def _add_cells(self, sheet: Sheet, cut: Cut) -> None:
        layout, places, carried = self._layout, self._places, self._state.carried
        by_segment = {name: [carried.get(name)] for name, column in layout.named.items() if column.carry}
        for event in sheet.events if by_segment else ():
            carried |= event.carried
            for name, values in by_segment.items():
                values.append(carried.get(name))
        # Not `sheet`, or it would refer to itself and outlive its use.
        numbers, segments, file = sheet.lines, sheet.segments, self._top.name

        @cache
        def source(name: str) -> pa.Array | None:
            if name in by_segment:
                return pa.array(by_segment[name], pa.string()).take(segments)
            if name in (FILE, LINE) and name in layout.key:
                return pa.repeat(file, len(numbers)) if name == FILE else _as_array(numbers).cast(pa.string())
            return cut.column(places[name]) if name in places else None

        def settle() -> dict[int, tuple[str, str]]:
            by_place = {place: name for name, place in places.items()}
            return {row: (by_place[place], why) for row, (place, why) in cut.problems.items()}

        sheet.cells = Cells(layout, layout.named, source, len(numbers), self.spelling, self._top.near)
        sheet.columns_in_file, sheet.settle = list(places), settle


def _mask(marks: dict[int, Record], length: int) -> pa.Array:
    return pc.is_in(pa.arange(0, length), pa.array(list(marks), pa.int64()))


def _as_array(numbers: Sequence[int]) -> pa.Array:
    if isinstance(numbers, range):
        return pa.arange(numbers.start, numbers.stop)
    return pa.array(numbers, pa.int64())


def refuse_rows_above(layout: Layout, lines: Sequence[bytes], state: State, file: str) -> None:
    """What stands above the header is passed over, so no row may."""
    known = tuple(
        mark.encode() for record in layout.records for mark in (record.tag, f'"{record.tag}"') if mark
    )
    for number, line in enumerate(lines, layout.skip_lines + 1):
        values = names.split(layout, line, state.separator)
        is_full = len(values) == len(state.names) > 2 and sum(map(bool, values)) > max(len(values) // 2, 2)
        if is_full and not line.startswith(known) and not layout.first_line:
            raise BadFile(
                file, "looks like a row, but stands above the header; move the header to the top", number
            )
