"""Finds the lines of a block that are not rows."""

import re
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from tminus.files.declared.layout import Layout
from tminus.files.declared.records import Record

NOTHING, NAMES, HEADER = Record("nothing"), Record("names"), Record("header")
_BLANK = rb"[ \t\r\x1a]*\n"


class Marker:
    """By a line's place: its record, or NOTHING, the NAMES of a record below, or a HEADER."""

    def __init__(self, layout: Layout, separator: str, codec: str) -> None:
        self._layout, self._separator, self._codec = layout, separator, codec

    def marks(self, lines: pa.Array) -> dict[int, Record]:
        marks: dict[int, Record] = {}
        if self._patterns:
            places = pc.indices_nonzero(pc.match_substring_regex(lines, self._any))
            hits = lines.take(places)
            for record, pattern in self._patterns if len(hits) else ():
                marks |= dict.fromkeys(
                    places.filter(pc.match_substring_regex(hits, pattern)).to_pylist(), record
                )
        return marks

    def begins(self, tag: str, is_sentence: bool = False) -> str:
        """For RE2. A type is a whole value: H must not take the row H17 for its own."""
        pattern = _escaped(tag.encode(self._codec))
        if self._layout.is_fixed or is_sentence:
            return f"^{pattern}" + "[^A-Za-z]" * (is_sentence and tag[-1].isascii() and tag[-1].isalpha())
        quote = '"?' * self._layout.has_quotes
        ending = rf"{quote}[ \t]*(?:{_escaped(self._separator.encode())}|\r?\n)" * tag[-1].isalnum()
        return f"^{quote}{pattern}{ending}"

    @cached_property
    def _patterns(self) -> list[tuple[Record, str]]:
        """The longest last, so that it wins."""
        layout = self._layout
        tagged = [(record.tag, record) for record in layout.records if record.tag]
        tagged += [(record.under, NAMES) for record in layout.records if record.under]
        tagged += [(layout.header, HEADER)] if isinstance(layout.header, str) else []
        found = [
            (record, self.begins(tag, record.is_sentence))
            for tag, record in sorted(tagged, key=lambda p: len(p[0]))
        ]
        if layout.is_fixed or not layout.has_quotes:  # where there are quotes, a blank line may be in a value
            found.append((NOTHING, rf"^(?:[ \t\r\x1a]|{_escaped(self._separator.encode())})*\n"))
        return found

    @cached_property
    def _any(self) -> str:
        return "^(?:" + "|".join(pattern[1:] for _record, pattern in self._patterns) + ")"


def is_blank(line: bytes, separator: str) -> bool:
    return bool(re.fullmatch(_BLANK, line.replace(separator.encode(), b"").rstrip(b"\n") + b"\n"))


def _escaped(text: bytes) -> str:
    return "".join(rf"\x{byte:02x}" for byte in text)
