"""Finds a file's header, and matches its names to the writer's fields."""

import codecs
import difflib
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import pyarrow as pa

from tminus.batch.convert import plain_pattern
from tminus.batch.fields import Field, Kind, Shape
from tminus.core.errors import BadFile, UsageError
from tminus.files.dialect import Dialect
from tminus.files.layout import Delimited

MOST_COLUMNS = 1000
_MOST_LINES_ABOVE = 100
_HEAD_BYTES = 256 << 10
_SEPARATORS = ",;\t|"
_ALIKE = 0.85
_MOST_TYPED = 50  # RE2 slows down on a longer pattern


@dataclass(frozen=True)
class Header:
    dialect: Dialect
    columns: dict[str, int]  # by field name, where its value stands
    text: bytes = b""
    unused: tuple[str, ...] = ()
    offset: int = 0  # of the line after it, in the file's own bytes
    line: int = 0
    typed: tuple[tuple[int, str, pa.DataType], ...] = ()  # place, pattern and type of what Arrow may convert


def read_header(path: Path, layout: Delimited, shape: Shape) -> Header:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    newline = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
    pieces = head.split(newline, _MOST_LINES_ABOVE + 2)
    raw_lines = pieces if len(head) < _HEAD_BYTES and len(pieces) <= _MOST_LINES_ABOVE + 2 else pieces[:-1]
    lines = [layout.to_utf8(raw.removeprefix(codecs.BOM_UTF8)) for raw in raw_lines]
    index, dialect, cells = _search(path.name, lines, layout, shape)
    if len(cells) > MOST_COLUMNS:
        raise BadFile(path.name, f"has more than the {MOST_COLUMNS} columns that tminus reads", index + 1)
    dialect = _learn_from_first_row(replace(dialect, newline=newline.decode()), lines[index:], cells)
    _refuse_rows_above(path.name, lines[:index], dialect)
    columns, unused = _match(path.name, index + 1, cells, shape)
    offset = list(accumulate(len(raw) + 1 for raw in raw_lines))[index]
    typed = _typed(shape, columns, layout, dialect.separator)
    return Header(dialect, columns, lines[index].rstrip(b"\r"), unused, offset, index + 2, typed)


def _typed(
    shape: Shape, columns: dict[str, int], layout: Delimited, separator: str
) -> tuple[tuple[int, str, pa.DataType], ...]:
    if separator not in _SEPARATORS:  # it might be part of a date or a number
        return ()
    uses, spelling = Counter(columns.values()), layout.spelling(separator)
    typed = [
        (columns[field.name], pattern, field.arrow_type)
        for field in shape.fields
        if uses[columns.get(field.name, -1)] == 1 and field.fixed is None
        if (pattern := plain_pattern(field, spelling))
    ]
    return tuple(typed[:_MOST_TYPED])


def normalise(name: str) -> str:
    return re.sub(r"[\s_.\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def _search(file: str, lines: list[bytes], layout: Delimited, shape: Shape) -> tuple[int, Dialect, list[str]]:
    """The first line that names the most fields."""
    wanted = {_name(field) for field in shape.fields}
    needed = {_name(field) for field in shape.fields if field.fixed is None}
    dialects = [
        Dialect(separator, 1, padded=separator != " ") for separator in layout.separator or _SEPARATORS
    ]
    best, most = None, (0, 0)
    for index, line in enumerate(lines[: _MOST_LINES_ABOVE + 1]):
        for dialect in dialects:
            cells = _cells(dialect, line)
            found = wanted.intersection(map(normalise, cells))
            if (
                found
                and (len(found), len(cells)) > most
                and (best is None or len(found) > most[0] or index == best[0])
            ):
                best, most = (index, Dialect(dialect.separator, len(cells)), cells), (len(found), len(cells))
        if best and needed <= set(map(normalise, best[2])):
            break
    if best is None:
        names = ", ".join(field.header or field.name for field in shape.fields if field.fixed is None)
        first = next((line for line in lines if line.strip()), b"")[:80].decode(errors="replace")
        raise BadFile(
            file,
            f"has no header with the names {names[:300]}; it begins {first!r}. Check that it is a "
            f"delimited text file in {layout.encoding}, or set the layout's separator and encoding",
        )
    return best


def _cells(dialect: Dialect, line: bytes) -> list[str]:
    values, _end = dialect.split(line) or ([], 0)
    return [value.decode(errors="replace") for value in values]


def _learn_from_first_row(dialect: Dialect, lines: list[bytes], cells: list[str]) -> Dialect:
    first = next((line for line in lines[1:] if not dialect.is_blank(line)), b"")
    mark = re.escape(dialect.separator.encode())
    unquoted = [re.sub(rb'"[^"]*"', b"x", line) for line in (lines[0], first)]
    tight = re.compile(mark + rb"(?! |\r?\Z|" + mark + rb")")
    if dialect.width > 1 and dialect.separator != " " and not any(map(tight.search, unquoted)):
        dialect = replace(dialect, padded=True)
    # A header may end in separators that the rows lack.
    named = max(number for number, cell in enumerate(cells, 1) if cell.strip())
    width = len(_cells(dialect, first))
    return replace(dialect, width=width) if named <= width < dialect.width else dialect


def _refuse_rows_above(file: str, lines: list[bytes], dialect: Dialect) -> None:
    for number, line in enumerate(lines, 1):
        cells = _cells(dialect, line)
        if len(cells) == dialect.width and sum(map(bool, cells)) > max(
            dialect.width // 2, min(dialect.width - 1, 2), 1
        ):
            raise BadFile(
                file, "looks like a row, but stands above the header; move the header to the top", number
            )


def _match(file: str, line: int, cells: list[str], shape: Shape) -> tuple[dict[str, int], tuple[str, ...]]:
    places = {normalise(cell): place for place, cell in enumerate(cells)}
    repeated = {name for name, count in Counter(map(normalise, cells)).items() if count > 1}
    columns = {}
    for field in shape.fields:
        if _name(field) in repeated:
            raise BadFile(
                file, f"the header names {field.header or field.name} twice; remove or rename one", line
            )
        if _name(field) in places:
            if field.unusable:
                raise UsageError(field.unusable)
            columns[field.name] = places[_name(field)]
    ignored = {"", *map(normalise, shape.ignored)}
    unused = [
        cell
        for place, cell in enumerate(cells)
        if place not in columns.values() and normalise(cell) not in ignored
    ]
    for cell in unused:
        if normalise(cell) in map(normalise, shape.generated):
            raise BadFile(
                file,
                f"the header names {cell}, which {shape.target} generates itself; "
                f'map it with columns={{"COLUMN": "{cell}"}}, or pass it over with ignore=["{cell}"]',
                line,
            )
    absent = [field for field in shape.fields if field.name not in columns and field.fixed is None]
    if missing := [field for field in absent if not field.optional or _may_be_meant(field, unused)]:
        raise BadFile(file, _missing_message(missing, unused, shape), line)
    return columns, tuple(unused)


def _may_be_meant(field: Field, unused: list[str]) -> bool:
    """A column may keep its default, but not because its header is misspelled. Money is never risked."""
    return bool(unused) and (field.kind == Kind.DECIMAL or bool(_nearest(field, unused, _ALIKE)))


def _missing_message(missing: list[Field], unused: list[str], shape: Shape) -> str:
    field = missing[0]
    names = ", ".join(field.header or field.name for field in missing)
    others = f" (it has {', '.join(map(repr, unused[:10]))})" if unused else ""
    header = _nearest(field, unused, 0.5) or "HEADER"
    return (
        f"the header lacks {names}, which {shape.target} needs{others}; correct the file, or tell the "
        f'writer what fills it, as in columns={{"{field.name}": "{header}"}}'
        + (f', or to leave it out with ignore=["{field.name}"]' if field.optional or field.nullable else "")
    )


def _nearest(field: Field, unused: list[str], cutoff: float) -> str | None:
    names = {normalise(cell): cell for cell in unused}
    return next((names[name] for name in difflib.get_close_matches(_name(field), names, 1, cutoff)), None)


def _name(field: Field) -> str:
    return normalise(field.header or field.name)
