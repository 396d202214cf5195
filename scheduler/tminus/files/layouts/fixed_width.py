"""FixedWidth: each value has its place on the line."""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Literal

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from tminus.batch.values.fields import Kind, Shape
from tminus.batch.values.texts import scalar
from tminus.core.errors import UsageError
from tminus.files.layouts.base import TextLayout
from tminus.files.layouts.blocks import LONGEST_RECORD, Block, Header, place_names
from tminus.files.layouts.dialect import Dialect

_LIKE_A_NUMBER = re.compile(r"[\d .,+-]*\d[\d .,+-]*")


@dataclass(frozen=True)
class FixedWidth(TextLayout):
    """`columns` gives each name its width, in order. Spaces around a value are padding."""

    columns: Mapping[str, int]
    _: KW_ONLY
    unit: Literal["bytes", "characters"] = "bytes"

    def __post_init__(self) -> None:
        super().__post_init__()
        widths = list(self.columns.values()) if isinstance(self.columns, Mapping) else []
        if (
            not widths
            or not all(isinstance(width, int) and width > 0 for width in widths)
            or sum(widths) > LONGEST_RECORD
        ):
            raise UsageError('FixedWidth takes names and widths, as in FixedWidth({"id": 8, "amount": 12})')
        if self.unit not in ("bytes", "characters"):
            raise UsageError('the unit of widths must be "bytes" or "characters"')

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return list(pairwise(accumulate(self.columns.values(), initial=0)))

    def header(self, path: Path, shape: Shape) -> Header:
        head = self.head(path)
        columns, _fillers = place_names(path.name, list(self.columns), shape, None, "the layout")
        dialect = Dialect(",", len(self.columns), newline=head.newline)
        return Header(dialect, columns, offset=head.starts[0], line=self.skip_lines + 1)

    def parse(self, raw: bytes, header: Header, shape: Shape, first_line: int, is_last: bool) -> Block:
        lines = raw.replace(b"\r\n", b"\n").split(b"\n")[:-1]
        block = Block(self.to_utf8(raw), first_line, len(lines))
        if (columns := self._cut_at_once(raw, lines)) is not None:
            block.lines = range(first_line, first_line + len(lines))
        else:
            last = len(self.columns) - 1
            ends_in_text = all(
                f.kind == Kind.TEXT for f in shape.fields if header.columns.get(f.name) == last
            )
            rows = self._cut_each(block, lines, ends_in_text)
            columns = [pa.array([row[place] for row in rows], pa.string()) for place in range(last + 1)]
        trimmed = (pc.utf8_trim(column, " ") for column in columns)
        values = [pc.if_else(pc.equal(column, scalar("")), scalar(None), column) for column in trimmed]
        block.texts = pa.record_batch(values, [""] * len(values))
        return block

    def _cut_at_once(self, raw: bytes, lines: list[bytes]) -> list[pa.Array] | None:
        is_bytewise = raw.isascii() or (self.unit, self.codec) == ("bytes", "utf-8")
        if (
            not is_bytewise
            or set(map(len, lines)) != {self._spans[-1][1]}
            or b"\0" in raw
            or not all(map(bytes.strip, lines))
        ):
            return None
        whole = pa.array(lines, pa.binary())
        try:
            return [pc.binary_slice(whole, start, end).cast(pa.string()) for start, end in self._spans]
        except pa.ArrowInvalid:
            return None

    def _cut_each(self, block: Block, lines: list[bytes], ends_in_text: bool) -> list[list[str]]:
        rows, numbers = [], []
        for number, line in enumerate(lines, block.first_line):
            if not line.strip(b" \t\r\x1a"):
                continue
            try:
                rows.append(self._values(line, ends_in_text))
                numbers.append(number)
            except UnicodeDecodeError:
                block.faults[number] = (
                    f"is not {self.encoding} text, or a column ends within a character; check the layout"
                )
            except ValueError as fault:
                block.faults[number] = str(fault)
        block.lines = numbers
        return rows

    def _values(self, line: bytes, ends_in_text: bool) -> list[str]:
        (last_start, width), record = (
            self._spans[-1],
            line if self.unit == "bytes" else line.decode(self.reading_codec),
        )
        pieces = [record[start:end] for start, end in self._spans]
        values = [piece.decode(self.reading_codec) if isinstance(piece, bytes) else piece for piece in pieces]
        # An editor may drop the spaces at a line's end, but a number that is cut would still read as one.
        is_trimmed = len(record) >= last_start and ends_in_text and not _LIKE_A_NUMBER.fullmatch(values[-1])
        if record[width:].strip() or (len(record) < width and not is_trimmed):
            raise ValueError(f"is {len(record)} {self.unit} long, but the layout has {width}")
        if b"\0" in line:
            raise ValueError("holds a NUL byte")
        return values
