"""Xlsx: one sheet of a workbook, streamed. A row's number stands for its line."""

import csv
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from itertools import takewhile
from pathlib import Path

lazy import pyarrow as pa

from tminus.batch.values.fields import Shape
from tminus.batch.values.texts import as_text
from tminus.core.errors import BadFile, suggest
from tminus.files.damage import blaming
from tminus.files.layouts.blocks import MOST_COLUMNS, Block, Header, place_names
from tminus.files.layouts.dialect import Dialect
from tminus.files.layouts.header import MOST_LINES_ABOVE, find_header
from tminus.files.layouts.tabular import RowBlock, TabularLayout, as_csv
lazy from tminus.files.layouts.workbook import Cell, Row, Workbook


@dataclass(frozen=True)
class Xlsx(TabularLayout):
    """Without a `sheet`, the workbook must have only one that holds anything."""

    sheet: str | None = None

    def header(self, path: Path, shape: Shape) -> Header:
        with self._open(path) as (book, sheet):
            width = _width(top := _top(book, sheet))
        rows = (self._texts(top.get(line, {}), width) for line in range(1, max(top, default=0) + 1))
        lines = [as_csv(" ".join((text or "").split()) for text in row).encode() for row in rows]
        advice = "Check the sheet, and its first row"
        index, _dialect, names = find_header(path.name, lines, ",", shape, advice)
        while not names[-1]:
            names.pop()
        columns, unused = place_names(path.name, names, shape, index + 1, "the header")
        return Header(Dialect(",", len(names)), columns, as_csv(names).encode(), unused, 0, index + 2)

    def blocks(self, path: Path, header: Header, shape: Shape, offset: int, line: int) -> Iterator[Block]:
        with self._open(path) as (book, sheet):
            if not offset:
                book.verify(sheet)
            for start, before, rows in book.rows(sheet, offset, line - 1 if offset else 0):
                yield self._block([row for row in rows if row[0] >= header.line], header, start, before + 1)

    def save_as_text(self, path: Path, target: Path, separator: str = ",", encoding: str = "utf-8") -> None:
        """For a declared layout. Empty rows stay, so that lines keep their numbers."""
        with self._open(path) as (book, sheet), target.open("w", encoding=encoding, newline="") as output:
            book.verify(sheet)
            lines, width, last = csv.writer(output, delimiter=separator), _width(_top(book, sheet)), 0
            for line, cells in _rows(book, sheet):
                for place, cell in cells.items():
                    if cell.fault:
                        raise BadFile(path.name, f"column {place + 1} {cell.fault}", line)
                output.write("\n" * (line - last - 1))
                lines.writerow(self._texts(cells, width))
                last = line
            output.write("\n" * (not last))

    def _block(self, rows: list[Row], header: Header, offset: int, first_line: int) -> Block:
        width, first = header.dialect.width, header.text.partition(b",")[0].decode()
        names = {place: name for name, place in header.columns.items()}
        texts, faults = {}, {}
        for line, cells in rows:
            values = self._texts(cells, width)
            if not any(value and value.strip() for value in values):
                continue
            texts[line] = values
            if len(values) > width:
                faults[line] = "has a value in a column that the header does not name"
            elif values[0] == first and as_csv(values).encode() == header.text:
                faults[line] = "repeats the header"
            for place, cell in cells.items():
                if cell.fault and place in names:
                    faults.setdefault(line, f"{names[place]} {cell.fault}")
        lines = [line for line in texts if line not in faults]
        columns = [pa.array([texts[line][place] for line in lines], pa.string()) for place in range(width)]
        batch = pa.record_batch(columns, [""] * width)
        return RowBlock(
            b"", first_line, texts=batch, lines=lines, faults=faults, offset=offset, cells=texts.__getitem__
        )

    def _texts(self, cells: dict[int, Cell], width: int) -> list[str | None]:
        """What stands to the right of `width` follows without gaps."""
        texts: list[str | None] = [None] * width
        for place, cell in cells.items():
            if place < width:
                texts[place] = self._text(cell)
            else:
                texts.append(self._text(cell))
        return texts

    def _text(self, cell: Cell) -> str | None:
        value = cell.value
        if isinstance(value, str):
            return value
        if isinstance(value, datetime) and value.time() == time() and "h" not in cell.format.lower():
            return str(value.date())
        if type(value) is float:
            return f"{Decimal(repr(value)):f}".replace(".", self.decimal_mark or ".")
        if type(value) is int and not cell.format.strip("0"):
            return str(value).zfill(len(cell.format))  # 007
        return as_text(value)

    @contextmanager
    def _open(self, path: Path) -> Iterator[tuple[Workbook, str]]:
        with blaming(path.name, "cannot be read as xlsx"), ExitStack() as closing:
            book = Workbook(path, closing)
            yield book, self._choose(path.name, book)

    def _choose(self, file: str, book: Workbook) -> str:
        if self.sheet:
            if named := [title for title in book.sheets if title.casefold() == self.sheet.casefold()]:
                return named[0]
            raise BadFile(file, f"has no sheet {self.sheet!r}; {suggest(self.sheet, book.sheets)}")
        filled = [title for title in book.sheets if len(book.sheets) == 1 or any(_rows(book, title))]
        if len(filled) > 1:
            largest = max(filled, key=book.size_of)
            raise BadFile(file, f'has the sheets {", ".join(filled)}; name one, as in sheet="{largest}"')
        return next(iter(filled or book.sheets))


def _rows(book: Workbook, sheet: str) -> Iterator[Row]:
    return (row for _offset, _before, rows in book.rows(sheet) for row in rows)


def _top(book: Workbook, sheet: str) -> dict[int, dict[int, Cell]]:
    return dict(takewhile(lambda row: row[0] <= MOST_LINES_ABOVE + 2, _rows(book, sheet)))


def _width(top: dict[int, dict[int, Cell]]) -> int:
    return min(max(map(max, top.values()), default=0), MOST_COLUMNS) + 1
