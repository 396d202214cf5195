"""A declared layout while it reads a date's files in order: it remembers what one part leaves to the next."""

from collections import Counter
from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.fields import Field, Kind, Shape, normalise
from tminus.batch.values.fit import fit_column
from tminus.batch.values.spellings import Spelling
from tminus.core.errors import BadFile, UsageError
from tminus.files.declared import names
from tminus.files.declared.columns import snake_case
from tminus.files.declared.events import Event, EventReader
from tminus.files.declared.layout import Layout
from tminus.files.declared.marks import is_blank
from tminus.files.declared.scanner import Scanner, Sheet, State, Top, refuse_rows_above
from tminus.files.layouts.base import Head, TextLayout
from tminus.files.layouts.blocks import Block, Header, place_names, read_blocks
from tminus.files.layouts.dialect import Dialect
from tminus.files.layouts.header import is_padded


class NoHeader(BadFile):
    """A later part may have none."""


@dataclass
class _Memory:
    state: State = field(default_factory=State)
    is_resumed: bool = False  # the state is that of a block within the next file
    top: Top = field(default_factory=lambda: Top("", None))
    outputs: list[str] = field(default_factory=list)  # the layout's names, by a header's place


@dataclass(frozen=True, kw_only=True)
class Reading(TextLayout):
    layout: Layout
    day: date | None
    file_names: Mapping[Path, str]  # members of two archives may have one last part
    memory: _Memory = field(default_factory=_Memory)

    @classmethod
    def of(
        cls,
        layout: Layout,
        day: date | None,
        state: dict[str, Any] | None = None,
        within: bool = False,
        names: Mapping[Path, str] | None = None,
    ) -> Reading:
        memory = _Memory(State(**deepcopy(state or {})), within and bool(state))
        return cls(layout=layout, day=day, memory=memory, file_names=names or {}, **layout.text_options)

    @property
    def state(self) -> dict[str, Any]:
        return deepcopy(vars(self.memory.state))

    def open(self, path: Path) -> Head:
        """Before a file's blocks are read."""
        memory, head, name = self.memory, self.head(path), self.file_names.get(path, path.name)
        state, above = self._state_at_the_top(name, head)
        if not memory.is_resumed:
            memory.state = state
        filled = (number for number, line in enumerate(head.lines, 1) if not is_blank(line, state.separator))
        named = self.name_event(name)
        near = self.day or (named and named.stated("date")) or None
        memory.top, memory.is_resumed = Top(name, near, self.skip_lines + next(filled, 0), above), False
        return head

    def sheets(self, path: Path, head: Head, only: set[str] | None) -> Iterator[Any]:
        scanner = Scanner(self.layout, self, self.memory.top, self.memory.state, only)
        return read_blocks(path, scanner.parse, head.newline.encode(), head.starts[0], self.skip_lines + 1)

    def name_event(self, name: str) -> Event | None:
        """What a file's name says, unless it has been renamed."""
        record, last = self.layout.file_name, name.rpartition("/")[2]
        spellings = (last.partition(".")[0], last)
        if record is None or not (text := next(filter(record.read_sentence, spellings), None)):
            return None
        event = Event(record, 0, text.encode())
        EventReader(self.layout, name, ",", None, Spelling(), self.day).read([event])
        return event

    def header(self, path: Path, shape: Shape) -> Header:
        head, memory = self.open(path), self.memory
        columns, unused = self._match(shape)
        dialect = Dialect(memory.state.separator, len(memory.state.names), newline=head.newline)
        header = Header(dialect, columns, b"", unused, head.starts[0], self.skip_lines + 1)
        return replace(header, state=self.state, notes={"day": memory.top.near and str(memory.top.near)})

    def blocks(self, path: Path, header: Header, shape: Shape, offset: int, line: int) -> Iterator[Block]:
        scanner = Scanner(self.layout, self, self.memory.top, self.memory.state)

        def parse(raw: bytes, first_line: int, is_last: bool) -> Block:
            return self._filled(scanner.parse(raw, first_line, is_last), header)

        return read_blocks(path, parse, header.dialect.newline.encode(), offset, line)

    def parse(self, raw: bytes, header: Header, shape: Shape, first_line: int, is_last: bool) -> Block:
        """A mended row, alone."""
        if any(column.carry for column in self.layout.named.values()):
            raise UsageError(
                "these rows take values from the lines above them; correct the file and use --reload"
            )
        layout = replace(self.layout, last_line=())
        return self._filled(
            Scanner(layout, self, self.memory.top, self.memory.state).parse(raw, first_line, True), header
        )

    def for_mending(self, name: str, shape: Shape) -> Header:
        self.memory.top = Top(name, self.day)
        return Header(Dialect(self.memory.state.separator, 1), self._match(shape)[0])

    def convert(self, values: Any, field: Field, spelling: Spelling) -> tuple[pa.Array, dict[int, str]]:
        if field.kind == Kind.TEXT and field.in_key and not field.nullable and values.null_count:
            name = next((each.name for each in self.layout.named.values() if each.stored == field.name), None)
            if name in self.layout.key and len(self.layout.key) > 1:
                values = values.fill_null("")  # a key cannot hold NULL
        elif self.zone and pa.types.is_timestamp(values.type):
            if field.kind == Kind.TIMESTAMP and values.type.tz:
                values = pc.local_timestamp(values.cast(pa.timestamp("us", self.zone)))
            elif field.kind == Kind.INSTANT and not values.type.tz:
                try:
                    values = pc.assume_timezone(values, self.zone).cast(field.arrow_type)
                except pa.ArrowInvalid:  # a change of the clocks: `fit_column` names the rows
                    return fit_column(values, field, spelling)
        return fit_column(values, field, spelling)

    def _filled(self, sheet: Sheet, header: Header) -> Sheet:
        outputs, stored = self.memory.outputs, {place: name for name, place in header.columns.items()}
        absent = pa.nulls(len(sheet.lines))
        arrays = [sheet.cells[name] if place in stored else absent for place, name in enumerate(outputs)]
        sheet.texts = pa.record_batch(arrays, outputs)
        as_stored = {outputs[place]: name for place, name in stored.items()}
        for row, (name, reason) in (sheet.cells.problems | sheet.settle()).items():
            sheet.problems[sheet.lines[row]] = as_stored.get(name, name), reason
        sensitive = [column for column in self.layout.named.values() if column.sensitive]
        sheet.sensitive = {as_stored.get(each.name, each.name): sheet.cells.text(each) for each in sensitive}
        del sheet.cells, sheet.settle, sheet.events  # chunks keep their blocks
        return sheet

    def _match(self, shape: Shape) -> tuple[dict[str, int], tuple[str, ...]]:
        """A table's column takes a layout's by its stored name, or by its own."""
        layout, memory = self.layout, self.memory
        stored = {name: column.stored for name, column in layout.named.items()}
        if layout.has_header:
            taken = set(names.places_of(layout.in_file, memory.state.names, memory.top.name, None))
            others = [name for at, name in enumerate(memory.state.names) if at not in taken]
            others = others[1:] if layout.rows else others  # the first holds the record's type
            stored |= {
                name: snake_case(name) for name in others if snake_case(name) not in ("", *stored.values())
            }
        asked = {normalise(each.input_name) for each in shape.fields} - set(map(normalise, stored.values()))
        memory.outputs = list(stored)
        offered = [name if normalise(name) in asked else short for name, short in stored.items()]
        return place_names(memory.top.name, offered, shape, None, "the layout")

    def _state_at_the_top(self, file: str, head: Head) -> tuple[State, int]:
        """And the header's line."""
        layout, earlier = self.layout, self.memory.state
        carried = earlier.carried if layout.has_parts else {}
        if not layout.has_header:
            found = [column.name or f"_{place}" for place, column in enumerate(layout.in_file)]
            found = ["_type"] * bool(layout.rows and not layout.is_fixed) + found
            found += [""] * self._has_closing(head, len(found))
            return State(layout.separator or ",", found, carried), 0
        if (header := names.find_header(layout, head.lines)) is None:
            if layout.has_parts and earlier.names:
                return earlier, 0
            wanted = ", ".join(
                column.name for column in layout.in_file if column.name and not column.optional
            )
            cure = f"check that it is this layout's file, whole, in {layout.encoding} and with its separator"
            raise NoHeader(file, f"has no header with the names {wanted[:300]}; {cure}")
        index, separator = header
        line = head.lines[index].rstrip(b"\r")
        state = State(
            separator, names.names_in(layout, line, separator), carried, line.decode(errors="replace")
        )
        names.places_of(layout.in_file, state.names, file, self.skip_lines + index + 1)
        first_row = next((each for each in head.lines[index + 1 :] if not is_blank(each, separator)), b"")
        state.padded = is_padded(Dialect(separator, len(state.names)), [line, first_row])
        refuse_rows_above(layout, head.lines[:index], state, file)
        return state, self.skip_lines + index + 1

    def _has_closing(self, head: Head, width: int) -> bool:
        """Whether most rows end in a separator."""
        if self.layout.is_fixed or not self.layout.separator:
            return False
        rows = (names.split(self.layout, line, self.layout.separator) for line in head.lines)
        widths = Counter(len(values) for values in rows if not any(values[width:]))
        return widths[width + 1] > widths[width]
