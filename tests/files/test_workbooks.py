"""Workbooks as other programs write them, and a restart in the middle of one."""

import io
import zipfile
from unittest.mock import patch

import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from tminus import ChunkStep, MultiFileReader
from tminus.batch.values.fields import ANYTHING
from tminus.files.layouts import xml_runs
from tminus.layouts import Xlsx
from tminus.testing import run_step

SHEET = "xl/worksheets/sheet1.xml"
MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"


def written(rows):
    """As Excel does it, with shared strings. Style 1 is a date of its Chinese edition."""
    with xlsxwriter.Workbook(data := io.BytesIO(), {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        sheet.write_blank(0, 9, None, book.add_format({"num_format": 31}))
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return data.getvalue()


def with_sheet(content, change):
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(data := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name).decode()) if name == SHEET else old.read(name))
    return data.getvalue()


def under_a_header(rows):
    return with_sheet(written([["a", "b"]]), lambda xml: xml.replace("</sheetData>", f"{rows}</sheetData>"))


def read(content, **options):
    seen = []
    step = ChunkStep("load", reader=MultiFileReader("in", Xlsx()), writer=seen.extend, chunk_size=2)
    return run_step(step, files={"in": content}, **options), seen


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("<c><v>1.0</v></c><c s='99'><v>2.50</v></c>", ["1", "2.5"]),
        (
            "<c t='str'><v>_xD83D__xDE00_</v></c><c t='str'><v>A_x2024_ _xD83D_</v></c>",
            ["😀", "A_x2024_ _xD83D_"],
        ),
        ('<c r="B2"><v>1E3</v></c><c r="A2" t="b"><v>1</v></c>', ["true", "1000"]),
        (
            '<c s="1"><v>46024</v></c><c t="d"><v>2026-01-02T03:04:05</v></c>',
            ["2026-01-02", "2026-01-02 03:04:05"],
        ),
        ('<c t="str"><f>X</f><v/></c><c t="str"><f>X</f><v>a_x000A_b</v></c>', [None, "a\nb"]),
        (
            '<c t="inlineStr"><is><r><t>東</t></r><r><t>京</t></r><rPh><t>とう</t></rPh></is></c>',
            ["東京", None],
        ),
    ],
)
def test_each_kind_of_cell(cells, values):
    _trial, [item] = read(under_a_header(f"<row>{cells}</row>"))
    assert list(item.values()) == values


def test_tags_may_have_a_prefix():
    rows = "".join(f"<x:row><x:c t='str'><x:v>{text}</x:v></x:c></x:row>" for text in "ab")
    xml = f"<x:worksheet xmlns:x='{MAIN}'><x:sheetData>{rows}</x:sheetData></x:worksheet>"
    assert read(with_sheet(written([]), lambda _: xml))[1] == [{"a": "b"}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            under_a_header('<row r="3"><c><v>1</v></c></row><row r="2"><c><v>1</v></c></row>'),
            "2 follows row 3",
        ),
        (under_a_header('<row><c r="A2"><v>1</v></c><c r="A2"><v>2</v></c></row>'), "the cell A2 twice"),
        (under_a_header("<wrap><row><c><v>1</v></c></row></wrap>"), "holds a wrap"),
        (
            under_a_header("<row><c><f>A1*2</f><v>0</v></c></row>"),
            "in:2: a is a formula that was never computed",
        ),
        (with_sheet(written([["a"], [1]]), lambda xml: xml.partition("</sheetData>")[0]), "cut short"),
        (with_sheet(written([["a"], [777]]), str).replace(b"<v>777<", b"<v>778<"), "Bad CRC"),
        (
            with_sheet(
                written([["a"], [777]]),
                lambda xml: xml.replace("<worksheet", '<!DOCTYPE a [<!ENTITY e "1">]><worksheet').replace(
                    ">777<", ">&e;<"
                ),
            ),
            "undefined entity",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_sheet_is_refused(content, cause):
    trial, seen = read(content)
    assert (cause in trial.message, seen) == (True, [])


def test_a_restart_parses_nothing_before_its_position(tmp_path):
    content = written([["id"], *([number] for number in range(30_000))])
    (path := tmp_path / "in").write_bytes(content)
    header = Xlsx().header(path, ANYTHING)
    *_, last = Xlsx().blocks(path, header, ANYTHING, header.offset, header.line)
    path.write_bytes(with_sheet(content, lambda xml: xml.replace("<v>5</v>", "<<<<<<<<")))
    [again] = Xlsx().blocks(path, header, ANYTHING, last.offset, last.first_line)
    assert (again.lines, again.texts, again.lines[-1]) == (last.lines, last.texts, 30_001)


cell = st.sampled_from(["", "<row>", "</sheetData>", "a & b", "_x0041_", "中", "007", 7, -1.5])


@given(st.lists(st.tuples(cell, cell), max_size=12), st.integers(1, 400))
def test_where_the_runs_are_cut_makes_no_difference(tmp_path_factory, rows, size):
    (path := tmp_path_factory.getbasetemp() / "cut.xlsx").write_bytes(written([("a", "b"), *rows]))
    expected = {line: [str(value) or None for value in row] for line, row in enumerate(rows, 2) if any(row)}
    with patch.object(xml_runs, "RUN_BYTES", size):
        header = Xlsx().header(path, ANYTHING)

        def lines_from(offset, line):
            blocks = list(Xlsx().blocks(path, header, ANYTHING, offset, line))
            return blocks, {line: block.cells(line) for block in blocks for line in block.lines}

        blocks, whole = lines_from(header.offset, header.line)
        middle = blocks[len(blocks) // 2]
        rest = lines_from(middle.offset, middle.first_line)[1]
    assert whole == expected
    assert rest == {line: row for line, row in expected.items() if line >= middle.first_line}
