"""The cells of an xlsx workbook. openpyxl's row reader cannot seek, and drops rows that are out of order."""

import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, is_date_format, is_timedelta_format
from openpyxl.utils import column_index_from_string
from openpyxl.utils.datetime import from_excel, from_ISO8601
from openpyxl.xml.constants import ARC_STYLE, SHARED_STRINGS
from openpyxl.xml.functions import fromstring

from tminus.core.errors import BadFile
from tminus.files.layouts.xml_runs import RUN_BYTES, runs

_MOST_ROWS = 1 << 20  # Excel's own limit
_LARGEST_SHEET, _LARGEST_OTHER_PART = 4 << 30, 256 << 20  # unpacked
_DIGITS = 15  # that a spreadsheet keeps of a number
_TOO_LONG = f"has more than the {_DIGITS} digits that a spreadsheet keeps; have the column saved as text"
# East Asian editions of Excel have date formats of their own, which a file names only by number.
_BUILT_IN = BUILTIN_FORMATS | dict.fromkeys((*range(27, 37), *range(50, 59)), "yyyy-mm-dd")
# Only what XML cannot hold is escaped. Any other _x0041_ is the text of a program that does not escape.
_ESCAPED = re.compile(r"_x((?i:00[01][\da-f]|005f))_|_x((?i:d[89ab][\da-f]{2}))__x((?i:d[c-f][\da-f]{2}))_")


@dataclass(slots=True)
class Cell:
    value: Any
    format: str
    fault: str = ""


type Row = tuple[int, dict[int, Cell]]  # its number, and by place the cells that hold anything


class Workbook:
    def __init__(self, path: Path, closing: ExitStack) -> None:
        warnings.filterwarnings("ignore", module="openpyxl")  # about parts that we do not read
        reader = ExcelReader(closing.enter_context(path.open("rb")), keep_links=False)
        self._name, self._archive, self._closing = path.name, reader.archive, closing
        self._refuse_huge_parts()
        reader.read_manifest()
        reader.read_workbook()
        self._epoch = reader.wb.epoch
        # A program that does not compute formulas asks for that, and gives each the result 0.
        outline = fromstring(self._archive.read(reader.parser.workbook_part_name))
        self._has_false_zeros = any(
            each.get("fullCalcOnLoad") in ("1", "true") for each in outline.iterfind("{*}calcPr")
        )
        found = reader.parser.find_sheets()
        self.sheets = {sheet.name: link.target for sheet, link in found if link.Type.endswith("/worksheet")}
        self._formats = self._read_formats()
        self._dates = {
            each: is_timedelta_format(each) for each in self._formats.values() if is_date_format(each)
        }
        shared = reader.package.find(SHARED_STRINGS)  # type: ignore[no-untyped-call]
        self._shared_part = shared and shared.PartName[1:]
        self._shared: list[str] = []
        self._unread = runs(self._open(self._shared_part), "sst", "si") if shared else iter(())

    def size_of(self, sheet: str) -> int:
        return int(self._archive.getinfo(self.sheets[sheet]).file_size)

    def verify(self, sheet: str) -> None:
        """A part's checksum is compared once it has been read to its end."""
        for part in filter(None, (self.sheets[sheet], self._shared_part)):
            source = self._open(part)
            while source.read(RUN_BYTES):
                pass

    def rows(self, sheet: str, offset: int = 0, number: int = 0) -> Iterator[tuple[int, int, list[Row]]]:
        """Runs of rows, each after its `offset` and the `number` of the row before, to begin there again."""
        for start, elements in runs(self._open(self.sheets[sheet]), "sheetData", "row", offset):
            before, rows = number, []
            for element in elements:
                last, number = number, int(element.get("r", str(number + 1)).removesuffix(".0"))
                if not last < number <= _MOST_ROWS:
                    raise ValueError(f"row {number:,} follows row {last:,}, and a sheet has {_MOST_ROWS:,}")
                if cells := self._cells(element):
                    rows.append((number, cells))
            yield start, before, rows

    def _cells(self, row: Element) -> dict[int, Cell]:
        cells, place, namespace = {}, -1, row.tag.removesuffix("row")
        for element in row.findall(f"{namespace}c"):
            name = element.get("r")
            place = column_index_from_string(name.rstrip("0123456789")) - 1 if name else place + 1
            if place in cells:
                raise ValueError(f"it has the cell {name} twice")
            if cell := self._cell(element, namespace):
                cells[place] = cell
        return cells

    def _cell(self, element: Element, namespace: str) -> Cell | None:
        kind, text = element.get("t", "n"), element.findtext(f"{namespace}v")
        style = self._formats.get(int(element.get("s") or 0), "General")
        if kind == "inlineStr" and (inline := element.find(f"{namespace}is")) is not None:
            return Cell(text, style) if (text := _text_of(inline)) else None
        lacks_result = (
            text is None or (text == "" and kind != "str") or (text == "0" and self._has_false_zeros)
        )
        if lacks_result and (formula := element.findtext(f"{namespace}f")) is not None:
            cure = "open the file in a spreadsheet program and save it"
            return Cell(f"={formula}", style, f"is a formula that was never computed; {cure}")
        if not text:
            return None
        match kind:
            case "s":
                return Cell(text, style) if (text := self._shared_text(int(text))) else None
            case "n":
                return self._number(text, style, is_computed=element[0].tag.endswith("f"))
            case "b":
                return Cell(bool(int(text)), style)
            case "d":
                return Cell(from_ISO8601(text), style)
            case "e":
                return Cell(text, style, f"holds the error {text}")
        return Cell(_unescaped(text), style)

    def _number(self, text: str, style: str, is_computed: bool) -> Cell:
        number = int(text) if text.lstrip("-").isdigit() else float(text)
        if style not in self._dates:
            # With its cents, a fraction this large has more digits than were kept.
            is_too_long = abs(number) >= 10 ** (_DIGITS - 2 * bool(number % 1))
            if len(text) >= _DIGITS and not is_too_long:
                number = _without_noise(number, is_computed)
            return Cell(int(number) if number.is_integer() else number, style, _TOO_LONG * is_too_long)
        try:
            return Cell(from_excel(number, self._epoch, self._dates[style]), style)
        except OverflowError, ValueError:
            return Cell(text, style, "is formatted as a date, but is none")

    def _shared_text(self, index: int) -> str:
        if index < 0:
            raise ValueError("a cell refers to no text")
        while index >= len(self._shared) and (run := next(self._unread, None)):
            self._shared += map(_text_of, run[1])
        return self._shared[index]

    def _read_formats(self) -> dict[int, str]:
        """By a cell's style."""
        styles = fromstring(
            self._archive.read(ARC_STYLE) if ARC_STYLE in self._archive.namelist() else "<a/>"
        )
        own = styles.iterfind("{*}numFmts/{*}numFmt")
        known = _BUILT_IN | {int(each.attrib["numFmtId"]): each.get("formatCode") for each in own}
        numbers = (int(each.get("numFmtId", 0)) for each in styles.iterfind("{*}cellXfs/{*}xf"))
        return {style: known.get(number) or "General" for style, number in enumerate(numbers)}

    def _open(self, part: str) -> IO[bytes]:
        return self._closing.enter_context(self._archive.open(part))

    def _refuse_huge_parts(self) -> None:
        for part in self._archive.infolist():
            most = _LARGEST_SHEET if "/worksheets/" in part.filename else _LARGEST_OTHER_PART
            if part.file_size > most:
                problem = f"has a part that unpacks to over {most >> 20} MiB"
                raise BadFile(self._name, f"{problem}; have it sent as CSV")


def _without_noise(number: float, is_computed: bool) -> float:
    """0.1 + 0.2 is stored as 0.30000000000000004, and a formula's 10.5 - 10.2 as 0.3000000000000007."""
    if is_computed and abs(number - round(number, 6)) < 1e-8:
        return round(number, 6)
    shown = float(f"{number:.{_DIGITS}g}")
    return shown if abs(shown - number) < 1e-7 else number


def _text_of(element: Element) -> str:
    """Plain or in stretches of several fonts, without the reading aids that Japanese text may have."""
    tag = element.tag[:-2] + "t"
    if len(element) == 1 and element[0].tag == tag:
        return _unescaped(element[0].text or "")
    parts = (part for part in element if not part.tag.endswith("rPh"))
    return _unescaped("".join(each.text or "" for part in parts for each in part.iter(tag)))


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    return _ESCAPED.sub(lambda found: bytes.fromhex("".join(found.groups(""))).decode("utf-16-be"), text)
