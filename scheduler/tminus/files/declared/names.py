"""Finds a declared layout's header, and the place of each column in it."""

from collections import Counter
from collections.abc import Sequence

from tminus.batch.values.fields import normalise
from tminus.core.errors import BadFile, nearest
from tminus.files.declared.columns import Column
from tminus.files.declared.layout import Layout
from tminus.files.declared.records import Total
from tminus.files.layouts.blocks import MOST_COLUMNS
from tminus.files.layouts.dialect import Dialect
from tminus.files.layouts.header import MOST_LINES_ABOVE, SEPARATORS


def split(layout: Layout, line: bytes, separator: str) -> list[str]:
    """One line's values, for a header or a record."""
    line = line.rstrip(b"\r\n")
    if layout.has_quotes and (found := Dialect(separator, 1, padded=separator != " ").split(line)):
        values = found[0]
    elif (prefix := layout.prefix.encode()) and line.startswith(prefix):
        values = line[len(prefix) :].split(separator.encode() + prefix)
    else:
        values = line.split(separator.encode())
    return [value.decode(errors="replace") for value in values]


def names_in(layout: Layout, line: bytes, separator: str) -> list[str]:
    return numbered(split(layout, line, separator))


def numbered(cells: Sequence[str]) -> list[str]:
    """A name that comes again gets a number."""
    seen, names = Counter[str](), []
    for name in (cell.strip() for cell in cells):
        seen[name] += 1
        names.append(f"{name} {seen[name]}" if name and seen[name] > 1 else name)
    return names


def find_header(layout: Layout, lines: Sequence[bytes]) -> tuple[int, str] | None:
    """The place and the separator of the line that names the most columns."""
    wanted = {normalise(name) for column in layout.in_file for name in (column.name, *column.aliases)} - {""}
    needed = sum(not column.optional for column in layout.in_file if column.name)
    best, most = None, (needed - 1) // 2
    for index, line in enumerate(lines[: MOST_LINES_ABOVE + 1]):
        for separator in [layout.separator] if layout.separator else SEPARATORS:
            names = names_in(layout, line, separator)[: MOST_COLUMNS + 1]
            if (count := len(wanted.intersection(map(normalise, names)))) > max(most, 0):
                best, most = (index, separator), count
    return best


def places_of(
    fields: Sequence[Column | Total], names: Sequence[str], file: str, line: int | None
) -> list[int | None]:
    if len(names) > MOST_COLUMNS:
        raise BadFile(file, f"has more than the {MOST_COLUMNS} columns that tminus reads", line)
    known, places = {normalise(name): place for place, name in reversed(list(enumerate(names)))}, []
    for each in fields:
        spellings = [normalise(name) for name in (each.name, *each.aliases) if name]
        places.append(place := next((known[name] for name in spellings if name in known), None))
        if place is None and each.name and not (each.optional or getattr(each, "default", None)):
            cure = "correct the file, or give the layout's column an alias"
            raise BadFile(file, f"the header lacks {each.name}{nearest(each.name, names)}; {cure}", line)
    return places
