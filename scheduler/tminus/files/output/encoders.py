"""Turns rows into the bytes of each layout."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec
lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from tminus.batch.chunks import Problems
from tminus.batch.values.fields import KIND, normalise
from tminus.batch.values.items import Rows, as_dict, texts_of, to_columns, to_items, types_in
from tminus.batch.values.texts import as_text, bytes_of, may_hold, scalar
from tminus.core.errors import UsageError, suggest
from tminus.files.layouts.base import TextLayout
from tminus.files.layouts.delimited import Delimited
from tminus.files.layouts.fixed_width import FixedWidth
lazy from tminus.batch.values.fit import without

_NUMBERS = {int, float, Decimal}
_EXPONENT = re.compile(rb'E[-+]\d+"')
# A signed number or a telephone number is no formula.
_FORMULA = r"^\s*(?:[=@]|[+-][\d\s.,()/+-]*[^\d\s.,()/+-])"


class Encoder(ABC):
    """Where no names are given, the first item settles them."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names, self._is_choice = list(names), bool(names)

    @abstractmethod
    def encode(self, rows: Rows) -> tuple[bytes, Problems]:
        """The rows that can be written, and why the others cannot."""

    def title(self) -> bytes:
        """What stands above the rows, unless the writer has a header of its own."""
        return b""

    def _columns(self, rows: Rows) -> list[Any]:
        given = to_columns(rows, nameless=True).values
        numbers = list(map(str, range(len(given))))
        self.names = self.names or list(given)
        if list(given) == numbers and len(numbers) == len(self.names):
            return list(given.values())
        if not self._is_choice:
            for name in given.keys() - set(self.names):
                raise UsageError(
                    f"an item has {name}, which the first ones lack; "
                    "name the file's columns with columns=[...]"
                )
            return [given.get(name, [None] * len(rows)) for name in self.names]
        spelled = {normalise(name): values for name, values in given.items()}
        for name in (name for name in self.names if normalise(name) not in ("", *spelled)):
            raise UsageError(f"the items lack {name}, which the file needs; {suggest(name, given)}")
        return [
            given[name] if name in given else spelled.get(normalise(name), [None] * len(rows))
            for name in self.names
        ]


class _LineEncoder(Encoder):
    def __init__(self, layout: TextLayout, names: Sequence[str], line_end: str) -> None:
        super().__init__(names)
        self._layout, self._line_end = layout, line_end

    @abstractmethod
    def _cell(self, name: str, texts: pa.Array, is_number: bool, problems: Problems) -> pa.Array: ...

    def _lines(self, rows: Rows, separator: str) -> tuple[bytes, Problems]:
        if not len(rows):
            self.names = self.names or ([] if isinstance(rows, list) else rows.schema.names)
            return b"", {}
        columns, cells, problems = self._columns(rows), [], Problems()
        fields = () if isinstance(rows, list) else rows.schema
        decimals = {normalise(field.name) for field in fields if is_decimal_as_text(field)}
        for name, values in zip(self.names, columns, strict=True):
            kinds = types_in(values) if isinstance(values, list) else set()
            texts, unfit = texts_of(values, kinds)
            problems |= {row: (name, reason) for row, reason in (unfit | self._unwritable(texts)).items()}
            is_number = normalise(name) in decimals or (
                kinds <= _NUMBERS if isinstance(values, list) else _is_numeric(values.type)
            )
            if is_number and self._layout.decimal_mark == ",":
                texts = pc.replace_substring(texts, ".", ",")
            cells.append(self._cell(name, texts, is_number, problems))
        cells[-1] = pc.binary_join_element_wise(
            cells[-1], scalar(self._line_end), scalar(""), null_handling="replace"
        )
        lines = pc.binary_join_element_wise(
            *cells, pa.scalar(separator, pa.string()), null_handling="replace"
        )
        data = bytes_of(without(pa.record_batch([lines], [""]), problems)[0].column(0) if problems else lines)
        return (data if self._layout.codec == "utf-8" else data.decode().encode(self._layout.codec)), problems

    def _unwritable(self, texts: pa.Array) -> dict[int, str]:
        codec = self._layout.codec
        if codec == "utf-8" or _can_encode(bytes_of(texts).decode(), codec):
            return {}
        rows = (row for row, text in enumerate(texts.to_pylist()) if text and not _can_encode(text, codec))
        return dict.fromkeys(rows, f"has a character that {self._layout.encoding} lacks")


class DelimitedEncoder(_LineEncoder):
    def __init__(self, layout: Delimited, names: Sequence[str], line_end: str, guard_formulas: bool) -> None:
        super().__init__(layout, names or layout.columns, line_end)
        self._separator, self._has_title = layout.separator or ",", not layout.columns
        self._guards_formulas = guard_formulas

    def encode(self, rows: Rows) -> tuple[bytes, Problems]:
        return self._lines(rows, self._separator)

    def title(self) -> bytes:
        is_named = self.names != list(map(str, range(len(self.names))))
        if not (self._has_title and is_named):
            return b""
        line, problems = self.encode([tuple(self.names)])
        for name, reason in problems.values():
            raise UsageError(f"the column's name {name!r} {reason}; set the layout's encoding, or a header")
        return line

    def _cell(self, name: str, texts: pa.Array, is_number: bool, problems: Problems) -> pa.Array:
        if self._guards_formulas and not is_number and _may_begin_a_formula(texts):
            guarded = pc.binary_join_element_wise(scalar("'"), texts, scalar(""))
            texts = pc.if_else(pc.match_substring_regex(texts, _FORMULA), guarded, texts)
        if len(self.names) == 1:  # an empty line would pass for no row
            texts = texts.fill_null(scalar(""))
        elif not may_hold(texts, b'"\r\n' + self._separator.encode()):
            return texts
        needs_quotes = pc.match_substring_regex(
            texts, rf'["\r\n\x{ord(self._separator):02x}]' + "|^$" * (len(self.names) == 1)
        )
        quoted = pc.replace_substring(texts.filter(needs_quotes), '"', '""')
        return pc.replace_with_mask(
            texts, needs_quotes, pc.binary_join_element_wise(scalar('"'), quoted, scalar('"'), scalar(""))
        )


class FixedWidthEncoder(_LineEncoder):
    """Numbers stand to the right, and all else to the left. Nothing is ever cut."""

    def __init__(self, layout: FixedWidth, line_end: str) -> None:
        super().__init__(layout, list(layout.columns), line_end)
        self._widths, self._unit = layout.columns, layout.unit

    def encode(self, rows: Rows) -> tuple[bytes, Problems]:
        return self._lines(rows, "")

    def _cell(self, name: str, texts: pa.Array, is_number: bool, problems: Problems) -> pa.Array:
        texts, width = texts.fill_null(scalar("")), self._widths[name]
        room = pc.subtract(pa.scalar(width, pa.int32()), self._lengths(texts))
        for row in pc.indices_nonzero(pc.less(room, pa.scalar(0, pa.int32()))).to_pylist():
            problems[row] = (
                name,
                f"is longer than the column's {width} {self._unit}, found {texts[row].as_py()[:60]!r}",
            )
        if may_hold(texts, b"\r\n"):
            rows = pc.indices_nonzero(pc.match_substring_regex(texts, r"[\r\n]")).to_pylist()
            problems |= dict.fromkeys(rows, (name, "holds a line break"))
        padding = pc.binary_repeat(scalar(" "), pc.max_element_wise(room, pa.scalar(0, pa.int32())))
        return pc.binary_join_element_wise(*((padding, texts) if is_number else (texts, padding)), scalar(""))

    def _lengths(self, texts: pa.Array) -> pa.Array:
        if self._unit == "characters":
            return pc.utf8_length(texts)
        if self._layout.codec == "utf-8" or bytes_of(texts).isascii():
            return pc.binary_length(texts)
        return pa.array(
            [len(text.encode(self._layout.codec, "replace")) for text in texts.to_pylist()], pa.int32()
        )


class JsonLinesEncoder(Encoder):
    """A decimal becomes a string, which no reader takes for a float."""

    def encode(self, rows: Rows) -> tuple[bytes, Problems]:
        items = (
            [item._asdict() if hasattr(item, "_asdict") else item for item in rows]
            if isinstance(rows, list)
            else to_items(rows)
        )
        if self._is_choice and items:
            items = [
                dict(zip(self.names, values, strict=True))
                for values in zip(*self._columns(items), strict=True)
            ]
        try:
            return _json_lines(items), {}
        except UnicodeEncodeError:
            lines, problems = [], Problems()
            for row, item in enumerate(items):
                try:
                    lines.append(_json_lines([item]))
                except UnicodeEncodeError:
                    problems[row] = None, "is not valid Unicode"
            return b"".join(lines), problems


def _json_lines(items: list[Any]) -> bytes:
    def known_form(value: Any) -> Any:
        return as_dict(value) if hasattr(value, "model_dump") else as_text(value)

    def without_exponents(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: without_exponents(part) for name, part in value.items()}
        if isinstance(value, list | tuple):
            return list(map(without_exponents, value))
        return as_text(value) if isinstance(value, Decimal) else value

    encode = msgspec.json.Encoder(enc_hook=known_form).encode_lines
    if not _EXPONENT.search(data := encode(items)):
        return data
    return encode(without_exponents(msgspec.to_builtins(items, builtin_types=[Decimal], enc_hook=known_form)))


def is_decimal_as_text(field: pa.Field) -> bool:
    """A decimal of no stated size travels so."""
    return bool((field.metadata or {}).get(KIND) == b"DECIMAL")


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_decimal(kind) or pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _may_begin_a_formula(texts: pa.Array) -> bool:
    """Looking at first bytes alone is far quicker than the pattern."""
    return may_hold(texts, b"=@+-") and may_hold(
        pc.binary_slice(texts.view(pa.binary()), 0, 1), b"=@+- \t\r\n\f"
    )


def _can_encode(text: str, codec: str) -> bool:
    try:
        text.encode(codec)
    except UnicodeEncodeError:
        return False
    return True
