"""A date's report, as xlsx and as CSV: the summary, and then the breaks."""

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any
from uuid import uuid4

lazy import xlsxwriter

from tminus.core.accounting import Json
from tminus.core.errors import TminusError
from tminus.core.spreadsheets import guarded
from tminus.reconcile import findings
from tminus.store.break_tables import SIDES, break_
from tminus.store.database import Database

_SUMMARY = [
    "currency",
    "class",
    "count",
    *(f"{side}_{name}" for side in SIDES for name in ("rows", "amount", "fee")),
]
_BREAKS = [name for name in findings.COLUMNS if name not in ("is_break", "business_date")]
_SHEET_ROWS = 1_000_000
_EXACT_DIGITS = 15  # of a number in a spreadsheet


def write_both(database: Database, day: Any) -> None:
    for ending in (".xlsx", ".csv") if day.report else ():
        write(database, day, Path(day.report + ending))


def write(database: Database, day: Any, path: Path, hidden: Collection[str] = ()) -> None:
    """It gets its name once it is whole."""
    breaks = findings.listed(
        database, findings.of_day(day.series, day.business_date), break_.c.is_break, hidden=hidden
    )
    summary = [findings.hiding(line, hidden) for line in day.summary]
    part = path.with_name(f".{uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        (_write_xlsx if path.suffix.lower() == ".xlsx" else _write_csv)(part, summary, breaks)
        part.replace(path)
    except (OSError, xlsxwriter.exceptions.FileCreateError) as error:
        raise TminusError(f"cannot write the report in {path.parent}: {error}") from None
    finally:
        with suppress(OSError):
            part.unlink()


def _is_money(name: str) -> bool:
    return name.endswith(("_amount", "_fee"))


def _write_csv(path: Path, summary: list[Json], breaks: Iterable[Json]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        for names, rows in ((_SUMMARY, summary), (_BREAKS, breaks)):
            writer.writerow(names)
            for row in rows:
                cells = ((name, row[name]) for name in names)
                writer.writerow(
                    guarded(cell) if isinstance(cell, str) and not _is_money(name) else cell
                    for name, cell in cells
                )
            writer.writerow([])


def _write_xlsx(path: Path, summary: list[Json], breaks: Iterator[Json]) -> None:
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
        formats = book.add_format({"bold": True}), book.add_format({"num_format": "0.00######"})
        _fill(book.add_worksheet("Summary"), _SUMMARY, summary, *formats)
        sheet = book.add_worksheet("Breaks")
        while _fill(sheet, _BREAKS, islice(breaks, _SHEET_ROWS), *formats) == _SHEET_ROWS:
            sheet = book.add_worksheet(f"Breaks {len(book.worksheets())}")


def _fill(sheet: Any, names: list[str], rows: Iterable[Json], bold: Any, money: Any) -> int:
    """Each cell's type is stated, so no text is taken for a number or a formula."""
    sheet.set_column(0, len(names) - 1, 20)
    sheet.freeze_panes(1, 0)
    sheet.write_row(0, 0, names, bold)
    number, columns = 0, [(place, name, _is_money(name)) for place, name in enumerate(names)]
    for number, row in enumerate(rows, 1):
        for place, name, is_money in columns:
            if (value := row[name]) is None:
                continue
            if is_money and "*" not in value and len(Decimal(value).as_tuple().digits) <= _EXACT_DIGITS:
                sheet.write_number(number, place, Decimal(value), money)
            elif isinstance(value, int):
                sheet.write_number(number, place, value)
            else:
                sheet.write_string(number, place, str(value))
    return number
