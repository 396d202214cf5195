"""Cuts lines into values: at a separator that knows no quotes, or by widths in bytes."""

from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from tminus.batch.values.texts import bytes_of
from tminus.files.declared.cells import empty_as_null
from tminus.files.layouts.blocks import is_utf8

_MARK = b"\x1f"  # stands in for a separator of several bytes, as Arrow's has one
Problems = dict[int, tuple[int, str]]  # by sound line: a value's place, and why


@dataclass
class Cut:
    """Lines are known by their place among those given."""

    column: Callable[[int], pa.Array]  # of the sound lines
    faults: dict[int, str] = field(default_factory=dict)
    problems: Problems = field(default_factory=dict)


def split_lines(data: bytes) -> pa.Array:
    """Each with its line end."""
    pieces = pc.split_pattern(_as_array(data), "\n").flatten()[:-1]
    ends = pc.cumulative_sum(pc.add(pc.binary_length(pieces), pa.scalar(1, pa.int32())))
    offsets = pa.concat_arrays([pa.array([0], pa.int32()), ends])
    return pa.Array.from_buffers(pa.binary(), len(pieces), [None, offsets.buffers()[1], pa.py_buffer(data)])


def _as_array(data: bytes) -> pa.Array:
    offsets = pa.array([0, len(data)], pa.int32()).buffers()[1]
    return pa.Array.from_buffers(pa.binary(), 1, [None, offsets, pa.py_buffer(data)])


@dataclass(frozen=True)
class Separated:
    separator: bytes
    prefix: bytes
    width: int
    used: int  # the values after these must be empty
    absorbs: int | None
    encoding: str

    def cut(self, lines: pa.Array, only: Sequence[int]) -> Cut:
        faults: dict[int, str] = {}
        only = sorted({*only, 0, self.width - 1})
        if (table := self._at_once(lines, only)) is None:
            sound = []
            for number, line in enumerate(lines.to_pylist()):
                try:
                    sound.append(self.prefix + _MARK.join(self._values(line.rstrip(b"\r\n"))) + b"\n")
                except ValueError as fault:
                    faults[number] = str(fault)
            table = self._to_arrow(b"".join(sound), _MARK, only)

        def column(place: int) -> pa.Array:
            values = table[str(place)]
            if place or not self.prefix:
                return values
            return empty_as_null(pc.binary_replace_slice(values, 0, len(self.prefix), ""))

        return Cut(column, faults)

    def _at_once(self, lines: pa.Array, only: Sequence[int]) -> pa.RecordBatch | None:
        data, mark = bytes_of(lines), self.separator + self.prefix
        if b"\0" in data or _MARK in data or (self.prefix and pc.starts_with(lines, self.prefix).false_count):
            return None
        try:
            _as_array(data).cast(pa.string())
            table = self._to_arrow(
                *((data, mark) if len(mark) == 1 else (data.replace(mark, _MARK), _MARK)), only
            )
        except pa.ArrowInvalid:
            return None
        is_closed = self.used == self.width or table[str(self.width - 1)].null_count == len(table)
        return table if is_closed and len(table) == len(lines) else None  # Arrow ends a row at a lone \r too

    def _values(self, line: bytes) -> list[bytes]:
        if not is_utf8(line):
            raise ValueError(f"is not {self.encoding} text; set the layout's encoding")
        if any(odd in line for odd in (b"\0", b"\r", _MARK)):
            raise ValueError("holds a control character")
        if not line.startswith(self.prefix):
            raise ValueError(f"does not begin with {self.prefix.decode()}")
        values = line[len(self.prefix) :].split(mark := self.separator + self.prefix)
        if (extra := len(values) - self.width) > 0 and self.absorbs is not None:
            end = self.absorbs + extra + 1
            values[self.absorbs : end] = [mark.join(values[self.absorbs : end])]
        if len(values) != self.width or any(values[self.used :]):
            cure = "; if one column may hold the separator, name it as the layout's absorbs" * (extra >= 0)
            if self.used < self.width and not values[-1]:
                values.pop()
            elif len(values) == self.used:
                raise ValueError("lacks the separator that closes the other rows")
            raise ValueError(f"has {len(values)} values, but a row has {self.used}{cure}")
        return values

    def _to_arrow(self, data: bytes, mark: bytes, only: Sequence[int]) -> pa.RecordBatch:
        names = [str(place) for place in only]
        if not data:
            return pa.record_batch([pa.array([], pa.string())] * len(names), names)
        table = csv.read_csv(
            pa.BufferReader(BOM_UTF8 + data if data.startswith(BOM_UTF8) else data),  # Arrow drops one
            csv.ReadOptions(
                column_names=list(map(str, range(self.width))), use_threads=False, block_size=len(data) + 4
            ),
            csv.ParseOptions(delimiter=mark.decode(), quote_char=False, ignore_empty_lines=False),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        return table.combine_chunks().to_batches()[0]


@dataclass(frozen=True)
class Widths:
    widths: Sequence[int]
    tag: str  # the record's type, which stands before its values
    gap: int
    trimmed: bool
    codec: str
    whole: Sequence[int] = ()  # the places of values that no trimming could shorten

    @property
    def starts(self) -> list[int]:
        first = len(self.tag.encode(self.codec)) + self.gap if self.tag else 0
        return list(accumulate((width + self.gap for width in self.widths), initial=first))

    def cut(self, lines: pa.Array, _only: Sequence[int] = ()) -> Cut:
        starts, faults = self.starts, dict[int, str]()
        bare = pc.ascii_rtrim(lines.view(pa.string()), "\r\n")
        lengths, data = pc.binary_length(bare), bytes_of(bare)
        shortest, longest = (limit.as_py() or 0 for limit in pc.min_max(lengths).values())
        if shortest < starts[-1] - self.gap or longest > starts[-1] or b"\0" in data:
            judged = [self._fault(line, starts[-1]) for line in bare.view(pa.binary()).to_pylist()]
            faults = {number: fault for number, fault in enumerate(judged) if fault}
            bare = bare.filter(pa.array([not fault for fault in judged], pa.bool_()))
        problems: Problems = {}
        return Cut(
            lambda at: self._column(bare.view(pa.binary()), starts[at], at, problems), faults, problems
        )

    def _fault(self, line: bytes, length: int) -> str:
        if line[length:].strip() or (len(line) < length - self.gap and not self.trimmed):
            return f"is {len(line)} bytes long, but a row has {length}"
        for place in self.whole if len(line) < length - self.gap else ():
            if 0 < len(line) - self.starts[place] < self.widths[place]:
                return f"ends within a value, after {len(line)} of a row's {length} bytes"
        return "holds a NUL byte" * (b"\0" in line)

    def _column(self, lines: pa.Array, start: int, place: int, problems: Problems) -> pa.Array:
        piece = pc.binary_slice(lines, start, start + self.widths[place])
        if (data := bytes_of(piece)) == b" " * len(data):
            return pa.nulls(len(lines), pa.string())
        texts = piece.view(pa.string())
        if b" " in data or len(data) < len(lines) * self.widths[place]:
            texts = empty_as_null(pc.ascii_trim(texts, " "))
        return texts if data.isascii() else self._decoded(texts.view(pa.binary()), place, problems)

    def _decoded(self, values: pa.Array, place: int, problems: Problems) -> pa.Array:
        try:
            joined = bytes_of(pc.binary_join_element_wise(values.fill_null(b""), b"", b"\n"))
            decoded = pc.split_pattern(_as_array(joined.decode(self.codec).encode()), "\n").flatten()[:-1]
            return empty_as_null(decoded.view(pa.string()))
        except UnicodeDecodeError:
            texts: list[str | None] = []
            for row, value in enumerate(values.to_pylist()):
                try:
                    texts.append(value and value.decode(self.codec))
                except UnicodeDecodeError:
                    texts.append(None)
                    problems.setdefault(row, (place, f"is not {self.codec} text, or ends within a character"))
            return pa.array(texts, pa.string())
