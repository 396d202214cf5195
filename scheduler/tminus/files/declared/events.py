"""The records of a file, with their values."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pyarrow as pa

from tminus.batch.values.spellings import Spelling
from tminus.core.errors import BadFile
from tminus.files.declared import names
from tminus.files.declared.cells import Cells
from tminus.files.declared.columns import Column, Money, Text
from tminus.files.declared.cutting import Widths
from tminus.files.declared.layout import Layout
from tminus.files.declared.records import Checksum, Record, Sum, Total

_UNREADABLE = "\ufffd"  # what decoding leaves of wrong bytes


@dataclass(slots=True)
class Event:
    record: Record
    line: int
    text: bytes
    above: bytes = b""  # the line that names its fields
    values: Sequence[Any] = ()  # one for each field
    carried: dict[str, str | None] = field(default_factory=dict)

    def stated(self, fact: str) -> Any:
        pairs = zip(self.record.fields, self.values, strict=True)
        return next(
            (value for each, value in pairs if isinstance(each, Column) and each.states == fact), None
        )

    def value_of(self, name: str) -> Any:
        pairs = zip(self.record.fields, self.values, strict=True)
        return next((value for each, value in pairs if isinstance(each, Column) and each.name == name), None)


@dataclass(frozen=True)
class EventReader:
    layout: Layout
    file: str
    separator: str
    codec: str | None  # of lines that have widths; the others are in UTF-8
    spelling: Spelling
    near: date | None

    def read(self, events: Sequence[Event]) -> None:
        """All of one type at once: there may be a batch for every few rows."""
        by_record: dict[Record, list[Event]] = defaultdict(list)
        for event in events:
            by_record[event.record].append(event)
        for record, alike in by_record.items():
            if record.fields:
                self._read_alike(record, alike)

    def _read_alike(self, record: Record, events: list[Event]) -> None:
        texts = self._texts(record, events)
        columns = [self._as_column(each, place) for place, each in enumerate(record.fields)]
        by_name = {column.name: text for column, text in zip(columns, texts, strict=True)}
        named = {column.name: column for column in columns}
        cells = Cells(self.layout, named, by_name.get, len(events), self.spelling, self.near)
        values = [
            cells[column.name].to_pylist() if column.name else [None] * len(events) for column in columns
        ]
        for row, (name, reason) in sorted(cells.problems.items()):
            raise self._fault(events[row], f"{name.strip()} {reason}")
        for event, *own in zip(events, *values, strict=True):
            event.values = own
        for column in (column for column in record.columns if column.carry):
            for event, text in zip(events, by_name[column.name].to_pylist(), strict=True):
                if text and _UNREADABLE in text and _UNREADABLE.encode() not in event.text:
                    raise self._fault(event, f"{column.name} is not {self.layout.encoding} text")
                event.carried[column.name] = text

    def _as_column(self, each: Column | Total, place: int) -> Column:
        if isinstance(each, Column):
            return each
        name = (each.name or "a total") + " " * place
        if isinstance(each, Checksum):
            return Text(name, filled=not each.optional)
        if not isinstance(each, Sum):
            return Money(name, scale=0, filled=not each.optional)
        first = self.layout.named[each.formula.names[0]]
        minor = getattr(first, "minor", 0) if each.minor is None else each.minor
        scale = self.layout.scale_of(each.formula.names)
        signs = getattr(first, "signs", "") if each.signs is None else each.signs
        return Money(
            name, scale=scale if minor else max(scale, 2), minor=minor, signs=signs, filled=not each.optional
        )

    def _texts(self, record: Record, events: list[Event]) -> list[pa.Array]:
        if self.codec and not record.is_sentence:
            widths = [each.width for each in record.fields]
            cutter = Widths(widths, record.tag, self.layout.gap, trimmed=True, codec=self.codec)
            end = cutter.starts[-1]
            cut = cutter.cut(pa.array([event.text[:end] for event in events], pa.binary()))
            for row, fault in cut.faults.items():
                raise self._fault(events[row], fault)
            texts = [
                cut.column(place)
                if each.name or isinstance(each, Total)
                else pa.nulls(len(events), pa.string())
                for place, each in enumerate(record.fields)
            ]
            for row, (place, problem) in cut.problems.items():
                raise self._fault(events[row], f"{record.fields[place].name or 'a total'} {problem}")
            return texts
        rows = [[value.strip() or None for value in self._values(event)] for event in events]
        return [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]

    def _values(self, event: Event) -> list[str]:
        record = event.record
        if record.is_sentence:
            if (found := record.read_sentence(event.text.decode(self.codec or "utf-8", "replace"))) is None:
                raise self._fault(event, f"it should read {record.starts}")
            return found
        values = names.split(self.layout, event.text, self.separator)
        if record.under:
            above = names.names_in(self.layout, event.above, self.separator)
            if len(values) < len(above):
                raise self._fault(event, f"it has {len(values)} values for {len(above)} names")
            places = names.places_of(record.fields, above, self.file, event.line - 1)
            sums = [place for each, place in zip(record.fields, places, strict=True) if isinstance(each, Sum)]
            if sums and all(place is None for place in sums):
                raise self._fault(event, "it names none of the sums that the layout knows; give one an alias")
            return ["" if place is None else values[place] for place in places]
        values = values[bool(record.tag) :]
        # A first or last line is known only by its place, so a row must not pass for it.
        if len(values) < len(record.fields) or (not record.tag and any(values[len(record.fields) :])):
            raise self._fault(event, f"it has {len(values)} values, not {len(record.fields)}")
        return values[: len(record.fields)]

    def _fault(self, event: Event, reason: str) -> BadFile:
        return BadFile(self.file, f"the {event.record} record is wrong or cut: {reason}", event.line)
