"""Delimited: CSV and its kin."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path

from tminus.batch.values.fields import Shape
from tminus.core.errors import UsageError
from tminus.files.layouts.base import TextLayout
from tminus.files.layouts.blocks import Block, Header, Typed, place_names
from tminus.files.layouts.header import SEPARATORS, dialect_without_header, find_header
lazy from tminus.batch.values.convert import plain_pattern
lazy from tminus.files.layouts import records

_MOST_TYPED = 50  # RE2 slows down on a longer pattern


@dataclass(frozen=True)
class Delimited(TextLayout):
    """Without a `separator`, the file shows which of , ; tab | it is."""

    separator: str | None = None
    _: KW_ONLY
    columns: Sequence[str] = ()  # the names, for a file without a header

    def __post_init__(self) -> None:
        super().__post_init__()
        separator = self.separator or ","
        if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
            raise UsageError(f"the separator must be one ASCII mark, such as ';', found {separator!r}")
        if isinstance(self.columns, str):
            raise UsageError('a layout\'s columns are a list of names, as in columns=["id", "amount"]')

    def header(self, path: Path, shape: Shape) -> Header:
        head, separators = self.head(path), self.separator or SEPARATORS
        if self.columns:
            dialect, above = dialect_without_header(head.lines, separators, self.columns)
            columns, unused = place_names(path.name, self.columns, shape, None, "the layout")
        else:
            advice = (
                f"Check that it is a delimited text file in {self.encoding}, "
                "or set the layout's separator, encoding or columns"
            )
            lines = [*[b""] * self.skip_lines, *head.lines]
            index, dialect, names = find_header(path.name, lines, separators, shape, advice)
            columns, unused = place_names(path.name, names, shape, index + 1, "the header")
            above = index + 1 - self.skip_lines
        text = head.lines[above - 1].rstrip(b"\r") if above else b""
        dialect = replace(dialect, newline=head.newline)
        header = Header(dialect, columns, text, unused, head.starts[above], self.skip_lines + above + 1)
        return replace(header, typed=self._typed(shape, header))

    def parse(self, raw: bytes, header: Header, shape: Shape, first_line: int, is_last: bool) -> Block:
        return records.parse(self.to_utf8(raw), header, self.encoding, first_line, is_last)

    def _typed(self, shape: Shape, header: Header) -> Typed:
        if header.dialect.separator not in SEPARATORS:  # it might be part of a date or a number
            return ()
        uses, spelling = Counter(header.columns.values()), self.spelling(header)
        typed = [
            (header.columns[field.name], pattern, field.arrow_type)
            for field in shape.fields
            if uses[header.columns.get(field.name, -1)] == 1 and field.fixed is None
            if (pattern := plain_pattern(field, spelling))
        ]
        return tuple(typed[:_MOST_TYPED])
