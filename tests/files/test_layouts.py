"""Files without a header, fixed widths, JSON Lines, xlsx and Parquet."""

import io
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet
from sqlalchemy import Column, Date, MetaData, Numeric, String, Table

from tminus import ChunkStep, Delimited, MultiFileReader, TableWriter
from tminus.batch.values.fields import Field, Kind, Shape
from tminus.files.layouts.blocks import Header
from tminus.files.layouts.dialect import Dialect
from tminus.layouts import FixedWidth, JsonLines, Parquet, Xlsx
from tminus.testing import run_step

TABLE = Table(
    "t",
    MetaData(),
    Column("id", String(4), primary_key=True),
    Column("amount", Numeric(16, 2)),
    Column("day", Date),
)
ROWS = [("007", "1.50", "2026-01-02"), ("NA", "-0.30", None), ("中", "12.00", "2026-01-03")]
WIDTHS = {"id": 4, "amount": 6, "_": 1, "day": 8}


def workbook(*rows, formats=(), more_sheets=False):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell, number_format in formats:
        book.active[cell].number_format = number_format
    book.create_sheet("Notes").append(["note"] * more_sheets)
    book.save(data := io.BytesIO())
    return data.getvalue()


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), data := io.BytesIO(), row_group_size=2)
    return data.getvalue()


def load(layout, content, **options):
    step = ChunkStep(
        "s", reader=MultiFileReader("in", layout), writer=TableWriter(TABLE), chunk_size=1, skip_limit=9
    )
    return run_step(step, files={"in": content}, **options)


def items(layout, content, **options):
    read = []
    trial = run_step(
        ChunkStep("s", reader=MultiFileReader("in", layout, **options), writer=read.extend),
        files={"in": content},
    )
    assert trial.status == "COMPLETED", trial
    return read


@pytest.mark.parametrize(
    ("layout", "content"),
    [
        (
            Delimited(columns=["id", "amount", "day"]),
            "\ufeff007;1,50;2026-01-02\n\nNA;-0,30;\n中;12;03.01.2026",
        ),
        (
            Delimited(columns=["id", "amount", "day"]),
            "ID,Amount,Day\n007,1.50,20260102\nNA,-.3,\n中,12,20260103\n",
        ),
        (FixedWidth(WIDTHS), "007   1.50 20260102\nNA   -0.30         \n中 000012 20260103\n"),
        (
            FixedWidth(WIDTHS, encoding="gbk", skip_lines=1),
            "title\r\n007   1.50 20260102\r\n\r\nNA   -0.30         \r\n中  000012 20260103  ".encode("gbk"),
        ),
        (
            FixedWidth(WIDTHS, unit="characters"),
            "007   1.50 20260102\nNA   -0.30         \n中   000012 20260103\n",
        ),
        (
            JsonLines(),
            '\ufeff{"ID": "007", "amount": 1.5, "day": "2026-01-02"}\r\n\n{"amount": "-0.3", "id": '
            '"NA"}\n{"id": "中", "amount": 12, "day": 20260103}',
        ),
        (
            Xlsx(),
            workbook(
                ["Report"],
                [],
                ["Day", "ID", "Amount"],
                [datetime(2026, 1, 2), 7, 1.5],
                [],
                [None, "NA", -0.1 - 0.2],
                ["2026-01-03", "中", 12],
                formats=[("B4", "000")],
            ),
        ),
        (
            Parquet(),
            as_parquet(
                ID=["007", "NA", "中"],
                amount=[Decimal("1.500"), Decimal("-0.3"), Decimal(12)],
                day=[date(2026, 1, 2), None, date(2026, 1, 3)],
            ),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("crash", [1, 2])
def test_each_layout_gives_the_same_rows_over_a_crash(layout, content, crash):
    trial = load(layout, content, crash_after_chunk=crash).restart()
    assert (trial.exit_code, trial.counts.read, trial.query("SELECT * FROM t ORDER BY id")) == (
        "COMPLETED",
        3,
        ROWS,
    )


@pytest.mark.parametrize(
    ("layout", "content", "line", "reason"),
    [
        (
            FixedWidth({"id": 2, "day": 8, "amount": 6}),
            "1 20260102  1.50\n2 20260102 12\n",
            2,
            "13 bytes long, but the layout has 16",
        ),
        (
            FixedWidth({"id": 2, "day": 8, "amount": 6}),
            "1 20260102  1.50\n2 20260102  1.505\n",
            2,
            "17 bytes long",
        ),
        (JsonLines(), '{"id": "1", "amount": 1}\n{"id": "2", "amount": 1.005}\n', 2, "never rounded"),
        (JsonLines(), '{"id": "1"}\n{"id": "2", \n', 2, "not one JSON object"),
        (JsonLines(), '{"id": "1"}\n[1]\n', 2, "not one JSON object"),
        (JsonLines(), '{"id": "1"}\n{"id": "a\\u0000"}\n', 2, "NUL"),
        (JsonLines(), '{"id": "1"}\n{"id": "2", "x": ' + "[" * 100_000 + "}\n", 2, "not one JSON object"),
        (Xlsx(), workbook(["id", "amount", "day"], [1, 1], [2, 99999999999999.99]), 3, "15 digits"),
        (Xlsx(), workbook(["id", "amount", "day"], [1, 1], ["#N/A", 1]), 3, "holds the error #N/A"),
        (Xlsx(), workbook(["id", "amount", "day"], [1, 1], [2, 1, None, "stray"]), 3, "does not name"),
        (Xlsx(), workbook(["id", "amount", "day"], [1, 1], [None, "=1+1"]), 3, "amount is a formula"),
        (
            Parquet(),
            as_parquet(id=["1", "2"], amount=[Decimal(1), Decimal("1.005")], day=[None, None]),
            2,
            "never rounded",
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_row_is_a_reject(layout, content, line, reason):
    trial = load(layout, content)
    [reject] = trial.rejects
    assert (trial.counts.written, reject.line) == (1, line)
    assert reason in reject.reason


@pytest.mark.parametrize(
    ("layout", "content", "message"),
    [
        (Xlsx(), "id,amount\n", "in: cannot be read as xlsx"),
        (Xlsx(), workbook(["id", "amount", "day"], more_sheets=True), "has the sheets Sheet, Notes"),
        (Xlsx("Shet"), workbook(["id"]), "did you mean 'Sheet'"),
        (Parquet(), as_parquet(id=["1"])[:-9], "in: cannot be read as Parquet"),
        (Parquet(), as_parquet(id=["1"], amount=[0.1], day=[None]), "floats, which are inexact"),
        (JsonLines(), '{"id": "1", "amuont": 1}\n', "lacks amount"),
        (JsonLines(), '[\n{"id": "1"},\n]\n', "no line that is one JSON object"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_bad_file_is_named_with_its_cause(layout, content, message):
    assert message in load(layout, content).message


def test_a_column_that_nobody_takes_may_hold_any_value():
    far = pa.array([2**62], pa.timestamp("us"))
    trial = load(Parquet(), as_parquet(seen=far, id=["1"], amount=[Decimal(1)], day=[None]))
    assert (trial.exit_code, trial.counts.written) == ("COMPLETED", 1)


def test_without_a_table_values_are_text_unless_types_say_otherwise():
    content = "Report for May\n\nid; amount\n007; 1,50\n8; 2,00\n"
    assert items(Delimited(), content)[0] == {"id": "007", "amount": "1,50"}
    assert items(Delimited(), content, types={"amount": Decimal})[0] == {
        "id": "007",
        "amount": Decimal("1.50"),
    }


def test_json_values_keep_their_types_for_python_code():
    line = {"n": 1, "parts": [{"fee": Decimal("0.10")}], "day": date(2026, 1, 2)}
    assert items(
        JsonLines(), '{"n": 1, "parts": [{"fee": 0.10}], "Day": "2026-01-02"}', types={"day": date}
    ) == [line]


noise = st.lists(
    st.sampled_from([b"ab", b"1", b" ", b"\n", b"\r\n", b"\xe4\xb8\xad", b"\xff", b"\0", b'{"a": 1}', b"{"]),
    max_size=25,
)


@pytest.mark.parametrize(
    "layout", [FixedWidth({"a": 2, "b": 1}), FixedWidth({"a": 1, "b": 1}, unit="characters"), JsonLines()]
)
@given(noise)
def test_every_line_is_a_record_or_a_fault_whatever_stands_beside_it(layout, pieces):
    data, shape = b"".join(pieces) + b"\n", Shape("t", (Field("a", Kind.TEXT),))

    def parse(raw, first):
        block = layout.parse(raw, Header(Dialect(",", 2), {"a": 0}), shape, first, is_last=True)
        return dict(zip(block.lines, map(str, block.column(0)), strict=True)) | block.faults

    lines = dict(enumerate(data.split(b"\n")[:-1], 1))
    assert parse(data, 1) == {
        key: value for n, line in lines.items() for key, value in parse(line + b"\n", n).items()
    }
    assert parse(data, 1).keys() == {number for number, line in lines.items() if line.strip()}
