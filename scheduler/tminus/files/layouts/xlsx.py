"""Xlsx: one sheet of a workbook, streamed. A row's number stands for its line."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any

lazy import openpyxl
lazy import pyarrow as pa

from tminus.batch.values.fields import Shape
from tminus.batch.values.texts import as_text
from tminus.core.errors import BadFile, suggest
from tminus.files.layouts.blocks import Block, Header, place_names
from tminus.files.layouts.dialect import Dialect
from tminus.files.layouts.header import MOST_LINES_ABOVE, find_header
from tminus.files.layouts.tabular import RowBlock, TabularLayout, as_csv, reading

_BLOCK_ROWS = 5000
_MOST_ROWS = 1 << 20  # Excel's own limit
_LARGEST_SHEET, _LARGEST_OTHER_PART = 4 << 30, 256 << 20  # unpacked
_DIGITS = 15  # that a spreadsheet keeps of a number
_NOISE = 1e-7
_UNCOMPUTED = re.compile(
    rb"""<c r="(\w+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>"""
)


@dataclass(frozen=True)
class Xlsx(TabularLayout):
    """Without a `sheet`, the workbook must have only one that holds anything."""

    sheet: str | None = None

    def header(self, path: Path, shape: Shape) -> Header:
        with reading(path.name, "xlsx"):
            _refuse_huge_parts(path)
        with self._open(path) as sheet:
            _refuse_uncomputed_formulas(path.name, sheet)
            top = [
                [self._text(cell) for cell in row] for row in islice(sheet.iter_rows(), MOST_LINES_ABOVE + 2)
            ]
        width = max(map(len, top), default=0)
        rows = (
            [" ".join((text or "").split()) for text in (*row, *[None] * (width - len(row)))] for row in top
        )
        lines = [as_csv(row).encode() for row in rows]
        index, _dialect, names = find_header(
            path.name, lines, ",", shape, "Check the sheet, and its first row"
        )
        while not names[-1]:
            names.pop()
        columns, unused = place_names(path.name, names, shape, index + 1, "the header")
        return Header(Dialect(",", len(names)), columns, as_csv(names).encode(), unused, index + 1, index + 2)

    def blocks(self, path: Path, header: Header, shape: Shape, offset: int, line: int) -> Iterator[Block]:
        with self._open(path) as sheet:
            rows = enumerate(sheet.iter_rows(min_row=offset + 1), offset + 1)
            while some := list(islice(rows, _BLOCK_ROWS)):
                if some[-1][0] > _MOST_ROWS:
                    raise BadFile(path.name, f"has more than the {_MOST_ROWS:,} rows that a sheet can have")
                yield self._block(some, header)

    def _block(self, rows: list[tuple[int, Any]], header: Header) -> Block:
        width, first = header.dialect.width, header.text.partition(b",")[0].decode()
        texts, faults = {}, {}
        for line, cells in rows:
            values = [self._text(cell) for cell in cells]
            if not any(value and value.strip() for value in values):
                continue
            texts[line] = (
                values if any(values[width:]) else [*values[:width], *[None] * (width - len(values))]
            )
            if len(texts[line]) > width:
                faults[line] = "has a value in a column that the header does not name"
            elif values[0] == first and as_csv(texts[line]).encode() == header.text:
                faults[line] = "repeats the header"
            for name, place in header.columns.items():
                if place < len(cells) and (fault := _fault_of(cells[place])):
                    faults.setdefault(line, f"{name} {fault}")
        lines = [line for line in texts if line not in faults]
        columns = [pa.array([texts[line][place] for line in lines], pa.string()) for place in range(width)]
        batch, start = pa.record_batch(columns, [""] * width), rows[0][0]
        return RowBlock(
            b"", start, texts=batch, lines=lines, faults=faults, offset=start - 1, cells=texts.__getitem__
        )

    def _text(self, cell: Any) -> str | None:
        value = cell.value
        if isinstance(value, str):
            return value or None
        if isinstance(value, datetime) and value.time() == time() and "h" not in cell.number_format.lower():
            return str(value.date())
        if type(value) is float:
            # 0.1 + 0.2 is stored with noise in its last digit, which the sheet does not show.
            shown = f"{value:.{_DIGITS}g}"
            text = f"{Decimal(shown if abs(float(shown) - value) < _NOISE else repr(value)):f}"
            return text.replace(".", self.decimal_mark or ".")
        if type(value) is int and not cell.number_format.strip("0"):
            return str(value).zfill(len(cell.number_format))  # 007
        return as_text(value)

    @contextmanager
    def _open(self, path: Path) -> Iterator[Any]:
        warnings.filterwarnings(
            "ignore", module="openpyxl"
        )  # about styles and the like, which we do not read
        with (
            reading(path.name, "xlsx"),
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            sheets: dict[str, Any] = {sheet.title: sheet for sheet in book.worksheets}
            for sheet in sheets.values():
                sheet.reset_dimensions()  # some programs state them wrongly, and rows would be lost
            yield sheets[self._choose(path.name, sheets)]

    def _choose(self, file: str, sheets: dict[str, Any]) -> str:
        if self.sheet:
            if named := [title for title in sheets if title.casefold() == self.sheet.casefold()]:
                return named[0]
            raise BadFile(file, f"has no sheet {self.sheet!r}; {suggest(self.sheet, sheets)}")
        filled = [title for title, sheet in sheets.items() if any(map(any, islice(sheet.values, _MOST_ROWS)))]
        if len(filled) > 1:
            raise BadFile(file, f'has the sheets {", ".join(filled)}; name one, as in Xlsx("{filled[0]}")')
        return next(iter(filled or sheets))


def _fault_of(cell: Any) -> str | None:
    value = cell.value
    if cell.data_type == "e":
        return f"holds the error {value}"
    # With its cents, a fraction this large has more digits than were kept.
    if type(value) in (int, float) and abs(value) >= 10 ** (_DIGITS - 2 * bool(value % 1)):
        return f"has more than the {_DIGITS} digits that a spreadsheet keeps; have the column saved as text"
    return None


def _refuse_huge_parts(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        for part in archive.infolist():
            if part.file_size > (
                most := _LARGEST_SHEET if "/worksheets/" in part.filename else _LARGEST_OTHER_PART
            ):
                raise BadFile(
                    path.name, f"has a part that unpacks to over {most >> 20} MiB; have it sent as CSV"
                )


def _refuse_uncomputed_formulas(file: str, sheet: Any) -> None:
    """openpyxl would give them as empty cells."""
    with sheet._get_source() as source:
        rest = b""
        while piece := source.read(1 << 20):
            if found := _UNCOMPUTED.search(rest := rest[-20_000:] + piece):
                cure = "open it in a spreadsheet program and save it"
                raise BadFile(file, f"has a formula in {found[1].decode()} that was never computed; {cure}")
