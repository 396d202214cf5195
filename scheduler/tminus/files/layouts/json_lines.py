"""JsonLines: one JSON object on each line."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

import msgspec
lazy import pyarrow as pa

from tminus.batch.values.fields import Field, Kind, Shape, normalise
from tminus.batch.values.fit import fit_column
from tminus.batch.values.items import Rows, to_items
from tminus.batch.values.matching import may_be_meant
from tminus.batch.values.spellings import Spelling
from tminus.batch.values.texts import as_exact_json
from tminus.core.errors import BadFile, UsageError
from tminus.core.names import repeated
from tminus.files.layouts.base import TextLayout
from tminus.files.layouts.blocks import Block, Header, place_names
from tminus.files.layouts.dialect import Dialect

_WHOLE = "tminus line"  # the column in which an item's other values wait
_decode = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode
_UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError, ArithmeticError)


@dataclass
class _Objects(Block):
    values: list[Any] = field(default_factory=list)

    def column(self, place: int) -> Any:
        return self.values[place]


@dataclass(frozen=True)
class JsonLines(TextLayout):
    """Numbers are read as exact decimals. A key that a line lacks is NULL."""

    gives_batches: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.decimal_mark == ",":
            raise UsageError("the decimal mark of JSON is the dot")

    def header(self, path: Path, shape: Shape) -> Header:
        """The first lines stand in for one: they show a misspelled name, and which defaults to keep."""
        head = self.head(path)
        objects = list(_readable(head.lines))
        if not objects and (first := next(filter(bytes.strip, head.lines), None)):
            problem = (
                f"has no line that is one JSON object; it begins {first[:80].decode(errors='replace')!r}"
            )
            raise BadFile(path.name, problem)
        present, unused = dict[str, int](), tuple[str, ...]()
        if objects:
            names = list({normalise(name): name for each in objects for name in each}.values())
            lenient = tuple(
                replace(f, optional=f.optional or (f.nullable and not f.in_key)) for f in shape.fields
            )
            present, unused = place_names(
                path.name, names, replace(shape, fields=lenient), None, "each of its first lines"
            )
        filled = [
            f.name
            for f in shape.fields
            if f.name in present or not (f.has_default or f.unusable or f.fixed is not None)
        ]
        columns = {name: place for place, name in enumerate([*filled, *[_WHOLE] * shape.takes_all])}
        dialect = Dialect(",", len(columns), newline=head.newline)
        return Header(dialect, columns, b"", unused, head.starts[0], self.skip_lines + 1)

    def parse(self, raw: bytes, header: Header, shape: Shape, first_line: int, is_last: bool) -> Block:
        block = _Objects(self.to_utf8(raw), first_line)
        block.line_count, objects, lines = len(block.physical), [], []
        fields = sorted(
            (f for f in shape.fields if f.name in header.columns), key=lambda f: header.columns[f.name]
        )
        renamed = lru_cache(maxsize=256)(lambda keys: _renamed(keys, shape, header))
        for number, line in enumerate(block.physical, first_line):
            try:
                values = _decode(line)
                if line.count(b'":') > len(values) or b'" :' in line:
                    _refuse_repeated_keys(line)
                objects.append([values.get(key) for key in renamed(tuple(values))])
                lines.append(number)
            except _UNREADABLE as error:
                if line.strip(b" \t\r\x1a"):
                    block.faults[number] = f"is not one JSON object in {self.encoding}: {error}"
            except ValueError as fault:
                block.faults[number] = str(fault)
        block.lines, block.values = (
            lines,
            [list(map(itemgetter(place), objects)) for place in range(len(fields))],
        )
        if shape.takes_all:
            block.values.append(
                pa.array([block.physical[number - first_line] for number in lines], pa.binary())
            )
        return block

    def convert(self, values: Any, field: Field, spelling: Spelling) -> tuple[pa.Array, dict[int, str]]:
        if field.kind == Kind.JSON:
            values = [None if value is None else as_exact_json(value) for value in values]
        return fit_column(values, field, spelling)

    def deliver(self, rows: pa.RecordBatch, shape: Shape) -> Rows:
        if _WHOLE not in rows.schema.names:
            return rows
        known = {normalise(field.input_name): field.name for field in shape.fields}
        return [
            dict(
                (name, typed[name]) if (name := known.get(normalise(key), "")) in typed else (key, value)
                for key, value in _decode(typed[_WHOLE]).items()
            )
            for typed in to_items(rows)
        ]


def _readable(lines: list[bytes]) -> Iterator[dict[str, Any]]:
    for line in lines:
        with suppress(*_UNREADABLE):
            yield _decode(line)


def _renamed(keys: tuple[str, ...], shape: Shape, header: Header) -> list[Any]:
    """For each of the header's fields, its spelling among these keys."""
    spellings: dict[str, list[str]] = {}
    for key in keys:
        spellings.setdefault(normalise(key), []).append(key)
    expected = {*(each.input_name for each in shape.fields), *header.unused, *shape.ignored}
    known = set(map(normalise, expected))
    found, strangers = {}, [] if shape.takes_all else [key for key in keys if normalise(key) not in known]
    for each in shape.fields:
        spelled = spellings.get(normalise(each.input_name), [])
        if len(spelled) > 1:
            raise ValueError(f"names {each.input_name} twice")
        if each.name in header.columns:
            if each.has_default and not spelled:
                raise ValueError(f"lacks {each.input_name}, which the first lines have")
            if not spelled and each.fixed is None and may_be_meant(each, strangers):
                raise ValueError(f"lacks {each.input_name}, but has {', '.join(strangers)}; correct the name")
            found[header.columns[each.name]] = spelled[0] if spelled else None
        elif spelled and each.fixed is None:
            raise ValueError(f"has {each.input_name}, which the first lines lack")
    return [found[place] for place in sorted(found)]


def _refuse_repeated_keys(line: bytes) -> None:
    """msgspec keeps the last of them."""
    for key in repeated(key for key, _value in json.loads(line, object_pairs_hook=list)):
        raise ValueError(f"names {key} twice")
