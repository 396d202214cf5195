"""Finds the header of a delimited file, and learns from it how the file is written."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tminus.batch.values.fields import Shape, normalise
from tminus.core.errors import BadFile
from tminus.core.masking import HIDDEN_LINE
from tminus.files.layouts.dialect import Dialect

MOST_LINES_ABOVE = 100
SEPARATORS = ",;\t|"

Found = tuple[int, Dialect, list[str]]  # the header's place among the lines, and its names


def find_header(file: str, lines: list[bytes], separators: str, shape: Shape, advice: str) -> Found:
    dialects = [Dialect(separator, 1, padded=separator != " ") for separator in separators]
    candidates = lines[: MOST_LINES_ABOVE + 1]
    found = _by_names(candidates, dialects, shape) or (
        _by_width(candidates, dialects) if shape.takes_all else None
    )
    if found is None:
        names = ", ".join(field.input_name for field in shape.fields if field.fixed is None)
        first = next((line for line in lines if line.strip()), b"")[:80].decode(errors="replace")
        if any(field.sensitive for field in shape.fields):
            first = HIDDEN_LINE
        wanted = f" with the names {names[:300]}" if names else ""
        raise BadFile(file, f"has no header{wanted}; it begins {first!r}. {advice}")
    index, dialect, cells = found
    dialect = _learn_from_first_row(dialect, lines[index:], cells)
    _refuse_rows_above(file, lines[:index], dialect)
    return index, dialect, cells


def dialect_without_header(lines: list[bytes], separators: str, names: Sequence[str]) -> tuple[Dialect, int]:
    """And how many lines to pass over, as the file may name its columns after all."""

    def fitting_lines(dialect: Dialect) -> int:
        rows = (_cells(dialect, line) for line in lines)
        return sum(len(cells) == dialect.width and not any(cells[len(names) :]) for cells in rows)

    widths = len(names), len(names) + 1  # each line may end in a separator
    dialect = max(
        (Dialect(separator, width) for width in widths for separator in separators), key=fitting_lines
    )
    filled = [line for line in lines if not dialect.is_blank(line)]
    if not filled:
        return dialect, 0
    dialect = replace(dialect, padded=is_padded(dialect, filled))
    has_header = list(map(normalise, _cells(dialect, filled[0])[: len(names)])) == list(map(normalise, names))
    return dialect, lines.index(filled[0]) + 1 if has_header else 0


def _by_names(lines: list[bytes], dialects: list[Dialect], shape: Shape) -> Found | None:
    """The first line that names the most fields."""
    wanted = {normalise(field.input_name) for field in shape.fields}
    needed = {normalise(field.input_name) for field in shape.fields if field.fixed is None}
    best, most = None, (0, 0)
    for index, line in enumerate(lines if wanted else ()):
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
    return best


def _by_width(lines: list[bytes], dialects: list[Dialect]) -> Found | None:
    """Where no names are known: the first line that fills most of the columns, which a title does not."""

    def usual_width(dialect: Dialect) -> tuple[bool, int, int]:
        widths = Counter(len(_cells(dialect, line)) for line in lines if not dialect.is_blank(line))
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
        return width > 1, count, width

    dialect = max(dialects, key=usual_width)
    rows = [_cells(dialect, line) for line in lines]
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    width = min(usual_width(dialect)[2], max(filled, default=0))
    index = next((index for index, count in enumerate(filled) if count > width / 2), None)
    return None if index is None else (index, Dialect(dialect.separator, len(rows[index])), rows[index])


def is_padded(dialect: Dialect, lines: list[bytes]) -> bool:
    """Whether a space follows each separator."""
    mark = re.escape(dialect.separator.encode())
    tight = re.compile(mark + rb"(?! |\r?\Z|" + mark + rb")")
    unquoted = (re.sub(rb'"[^"]*"', b"x", line) for line in lines)
    return dialect.width > 1 and dialect.separator != " " and not any(map(tight.search, unquoted))


def _cells(dialect: Dialect, line: bytes) -> list[str]:
    values, _end = dialect.split(line) or ([], 0)
    return [value.decode(errors="replace") for value in values]


def _learn_from_first_row(dialect: Dialect, lines: list[bytes], cells: list[str]) -> Dialect:
    first = next((line for line in lines[1:] if not dialect.is_blank(line)), b"")
    dialect = replace(dialect, padded=is_padded(dialect, [lines[0], first]))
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
