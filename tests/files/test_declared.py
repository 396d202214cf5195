"""Declared layouts: their options, their totals, and that no input loses a line."""

import gzip
import hashlib
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.presets import makers
from tests.support.office import DAY
from tests.support.reading import look, step_for, write
from tminus import Fetch
from tminus.errors import UsageError
from tminus.files.layouts import blocks
from tminus.layouts import (
    Checksum,
    Count,
    Date,
    Integer,
    Layout,
    Money,
    Of,
    Record,
    Sign,
    Skip,
    Sum,
    Summary,
    Text,
    Time,
)
from tminus.presets import PRESETS
from tminus.testing import run_step

PLAIN = Layout([Text("id"), Money("amount")], key=["id"])


@pytest.mark.parametrize(
    ("column", "text", "value"),
    [
        (Text("v", prefix="'"), "'007", "007"),
        (Text("v", pad="0"), "000", "0"),
        (Money("v", minor=2), "-000012", "-0.12"),
        (Money("v", minor=2, signs="CD"), "D0150", "-1.50"),
        (Money("v", scale=3), "1.080", "1.08"),
        (Date("v", ["%d.%m.%Y", "%d.%m.%y"]), "03.04.27", date(2027, 4, 3)),
        (Date("v", "%m/%d/%Y"), "3/4/2027", date(2027, 3, 4)),
        (Time("v", "%Y%m%d%H%M%z"), "202704030830+0800", datetime(2027, 4, 3, 0, 30, tzinfo=UTC)),
    ],
)
def test_values(tmp_path, column, text, value):
    assert look(Layout([column]), write(tmp_path, f"v\n{text}\n")).records == [{"v": value}]


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        (Money("v", minor=2), "1.5", "minor units"),
        (Money("v", signs="CD"), "12", "lacks its C or D"),
        (Money("v", sign=Sign("w", ["+"], ["-"])), "12", "gives the amount no sign"),
        (Date("v", "%Y%m%d"), "20270230", "must be a date"),
        (Date("v"), "03/04/2027", "date_order"),
        (Time("v", zone_from="w"), "2027-01-01 00:00:00", "no zone with one meaning"),
        (Text("v", pattern=r"\d+"), "x", "must match"),
        (Text("v", filled=True), "", "needs a value"),
    ],
)
def test_values_that_are_never_guessed(tmp_path, column, text, cause):
    found = look(Layout([Text("w"), column]), write(tmp_path, f"v,w\n{text},CST\n"))
    assert (found.outcome, found.problems[0]["line"]) == ("reject", 2)
    assert cause in found.reason


@pytest.mark.parametrize("kind", [Integer, Text, Date])
@pytest.mark.parametrize("formula", [Of("a") - Of("b"), Of("a") | Of("b"), -Of("a")], ids=str)
def test_only_money_is_worked_out(kind, formula):
    with pytest.raises(UsageError, match="make it Money"):
        kind("v", value=formula)


def test_a_formula_adds_a_whole_number_to_an_amount_of_the_finest_scale(tmp_path):
    layout = Layout([Integer("a"), Money("b", scale=6), Money("v", value=Of("a") + Of("b"))])
    assert look(layout, write(tmp_path, "a,b\n5,0.000001\n")).records[0]["v"] == "5.000001"


def test_record_types_a_long_separator_and_values_carried_down(tmp_path):
    layout = Layout(
        [Text("id"), Money("amount")],
        separator="|!",
        header=False,
        rows="D",
        records=[Record("B", [Text("shop", carry=True), Count()], since="B"), Record("<END>", required=True)],
    )
    text = "B|!x|!2\nD|!B1|!1\nD|!a|b|!2\n\nB|!y|!1\nD|!c|!3\n<END>\n"
    found = look(layout, write(tmp_path, text))
    assert [(row["shop"], row["id"]) for row in found.records] == [("x", "B1"), ("x", "a|b"), ("y", "c")]
    assert (
        "a.txt:5: the count of rows is stated as 2"
        in look(layout, write(tmp_path, text.replace("y|!1", "y|!2"))).reason
    )
    assert "lacks the <END> record" in look(layout, write(tmp_path, text[:-6])).reason
    assert "a.txt:3: is of no type" in look(layout, write(tmp_path, text.replace("D|!a", "E|!a"))).reason


@pytest.mark.parametrize(("width", "separator"), [(2, ""), (0, "|")])
def test_a_carried_value_in_another_encoding_is_refused(tmp_path, width, separator):
    layout = Layout(
        [Text("id", width=width)],
        separator=separator or None,
        header=False,
        rows="D",
        records=[Record("B", [Text("shop", width=width, carry=True)])],
    )
    path = write(tmp_path, f"B{separator}é1\nD{separator}01\n", encoding="latin-1")
    assert "a.txt:1: the B record is wrong or cut: shop is not utf-8 text" in look(layout, path).reason


def test_a_line_in_a_quoted_value_is_no_record(tmp_path):
    layout = Layout([Text("memo"), Money("amount")], records=[Record("#")], last_line=[Skip(), Sum("amount")])
    found = look(layout, write(tmp_path, 'memo,amount\n#note\n"a\n#b\nc",1\nTotal,1\n\n'))
    assert found.records == [{"memo": "a\n#b\nc", "amount": "1.00"}]


def test_a_total_is_checked_before_the_first_row(database_url):
    text = "id,amount\n" + "".join(f"{number},1\n" for number in range(30)) + "T,30.01\n"
    step = step_for(PLAIN.changed(records=[Record("T", [Sum("amount")])]), chunk_size=2)
    trial = run_step(
        step, DAY, files={"in/a": text}, parameters={"skip_limit": 99}, database_url=database_url
    )
    assert trial.message.startswith("a:32: the sum of amount is stated as 30.01, but 30.00 was found")
    assert trial.query("SELECT * FROM pay") == []


def test_without_totals_a_bad_row_is_a_reject_and_an_equal_one_a_duplicate():
    files = {"in/a": "id,amount\n1,1\n2,x\n3,1,1\n1,1.0\n"}
    counts = run_step(step_for(PLAIN), DAY, files=files, parameters={"skip_limit": 2}).counts
    assert (counts.written, counts.duplicates, counts.rejected) == (1, 1, 2)


def test_equal_rows_are_both_real_where_the_key_is_their_position():
    step = step_for(PLAIN.changed(key=["source_file", "source_line"]))
    trial = run_step(step, DAY, files={"in/a": "id,amount\n1,1\n\n1,1\n"})
    assert trial.query("SELECT source_file, source_line FROM pay") == [("a", 2), ("a", 4)]


def test_a_key_in_two_files_names_both(tmp_path):
    paths = write(tmp_path, "id,amount\n1,1\n2,2\n") + write(tmp_path, "id,amount\n2,3\n", "b.txt")
    assert look(PLAIN, paths).reason.startswith("b.txt:2: the key 2 stands in line 3 of a.txt too")


def test_each_files_marker_states_its_count_and_checksum():
    text, layout = "id,amount\n1,1\n", PLAIN.changed(marker=[Record("{} {}", [Count(), Checksum("md5")])])
    step, digest = (
        step_for(layout, Fetch("bank", "*", marker="{file}.ok")),
        hashlib.md5(text.encode()).hexdigest(),
    )
    other = "id,amount\n2,1\n3,1\n"
    trial = run_step(step, DAY, files={"a": text, "a.ok": f"1 {digest.upper()}\n", "b": other})
    assert (trial.status, "b.ok" in trial.message) == ("WAITING", True)
    assert f"but b.ok:1 states {digest}" in trial.add_files({"b.ok": f"2 {digest}"}).restart().message
    digest = hashlib.md5(other.encode()).hexdigest()
    assert "stated as 3, but 2" in trial.add_files({"b.ok": f"3 {digest}\n"}).restart().message
    assert trial.add_files({"b.ok": f"2 {digest}\n\n"}).restart().counts.written == 3


def test_a_summary_holds_back_the_load_until_all_files_are_there():
    layout = PLAIN.changed(summary=Summary("sum*", [Record("", [Count(name="rows")], under="rows")]))
    trial = run_step(step_for(layout), DAY, files={"in/a": "id,amount\n1,1\n"})
    assert (trial.status, "no summary" in trial.message) == ("WAITING", True)
    trial.add_files({"in/sum": "rows\n2\n"}).restart()
    assert (trial.status, trial.counts.read, "stated as 2, but 1" in trial.message) == ("WAITING", 0, True)
    assert trial.add_files({"in/z": "id,amount\n2,1\n"}).restart().counts.written == 2


@pytest.mark.parametrize(
    ("declare", "advice"),
    [
        (lambda: Layout(["id"]), "list of columns"),
        (lambda: PLAIN.changed(key=["di"]), "no column 'di'"),
        (lambda: PLAIN.changed(first_line=[Sum("id")]), "declare it as Money"),
        (lambda: PLAIN.changed(Money("x", value=Of("x"))), "no column 'x'"),
        (lambda: PLAIN.changed(Text("Amount")), "stored_as"),
        (lambda: PLAIN.changed(Text("x", width=3)), "all need one"),
        (lambda: PLAIN.changed(header=False), "needs its separator"),
        (lambda: PLAIN.changed(records=[Record("T", [Count()], since="H")]), "no record 'H'"),
        (lambda: PLAIN.changed(encoding="gbq"), "unknown"),
        (lambda: Date("d", "%b %d"), "needs %m and %d"),
        (lambda: step_for(PLAIN.changed(marker=[Record("", [Count()])])), "so name one"),
    ],
)
def test_a_wrong_declaration_says_what_to_write(declare, advice):
    with pytest.raises(UsageError, match=advice):
        declare()


EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 3) | st.integers(0, 400),
        st.sampled_from(
            [b"", b"\n", b"\r", b'"', b",", b"|", b"`", b"\0", b"\xff", b"\x1f", b"9" * 50, b"-", b"#", b" "]
        ),
    ),
    min_size=1,
    max_size=3,
)
FUZZING = settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])


def edited(data, edits):
    for share, length, new in edits:
        data = data[: (at := int(share * len(data)))] + new + data[at + length :]
    return data


@pytest.mark.parametrize("preset", PRESETS)
@settings(FUZZING, max_examples=25)
@given(edits=EDITS)
def test_a_damaged_file_gives_its_rows_or_a_located_error(preset, tmp_path, edits):
    rows = makers.sales(8)
    [path] = getattr(makers, preset)(tmp_path, rows)
    path.write_bytes(edited(path.read_bytes(), edits))
    found = look(PRESETS[preset], [path], date=date(2026, 3, 10))
    if found.outcome in ("reject", "wait"):
        assert path.name in found.reason or "业务明细" in found.reason
    elif preset in ("wechat_trade_bill", "alipay_trade_bill", "paypal_stl", "nacha"):
        assert (found.rows, found.sums["amount"]) == (8, makers.total(rows))


@pytest.mark.parametrize(
    "options", [{"separator": ","}, {"separator": ",", "quotes": False}, {"separator": ",|"}]
)
@FUZZING
@given(edits=EDITS, size=st.integers(200, 400))
def test_no_line_is_lost_wherever_the_blocks_are_cut(options, tmp_path, monkeypatch, edits, size):
    layout = Layout([Text("id"), Money("amount")], header=False, key=["source_line"], **options)
    mark = options["separator"]
    data = edited("".join(f"row{number}{mark}{number}.50\n" for number in range(60)).encode(), edits) or b"\n"
    whole = look(layout, write(tmp_path, data))
    with monkeypatch.context() as patch:
        patch.setattr(blocks, "BLOCK_BYTES", size)
        if b'"' not in data:  # an open quote needs room to look ahead
            assert look(layout, write(tmp_path, data)) == whole
    if whole.rows:
        texts = [*(row["id"] or "" for row in whole.records), *(each["raw"] for each in whole.problems)]
        filled = sum(bool(line.replace(mark.encode(), b"").strip(b' \r"')) for line in data.split(b"\n"))
        assert len(texts) + sum(text.count("\n") for text in texts) >= filled
        assert whole.sums["amount"] == sum(Decimal(row["amount"] or 0) for row in whole.records)


TRAILED = PLAIN.changed(last_line=[Count(), Sum("amount")])
WIDE = Layout([Text("id", width=1), Money("amount", width=8, minor=2), Text("memo", width=5)], trimmed=True)
SIGNED = Layout([Text("side"), Money("x"), Money("amount", value=Of("x"), sign=Sign("side", ["C"], ["D"]))])
BATCHED = PLAIN.changed(records=[Record("H"), Record("T", [Count()], since="H")])
NAMED = PLAIN.changed(file_name=Record("{}_B.txt", [Date("day", "%Y%m%d", states="date")]))


@pytest.mark.parametrize(
    ("layout", "text", "cause"),
    [
        (TRAILED, "id,amount\nx,5\nx,5\n2,10\n", "the totals count both"),
        (PLAIN, "id,amount,name\nx,5,ann\nx,5,bob\n", "with other values"),
        (SIGNED, "side,x\nD,-5\n", "has a sign besides"),
        (WIDE, "a00012345\nb000123", "ends within a value"),
        (WIDE, "a00012.00\n", "minor units"),
        (PLAIN.changed(Text("memo", optional=True)), "id,amount,me", "ends within its header"),
        (BATCHED, "id,amount\nx,1\nH\ny,1\nT,1\n", "no H record before them"),
        (NAMED, "id,amount\nx,1\n", "states the date 2026-01-01"),
    ],
)
def test_what_would_load_wrongly_is_refused(tmp_path, layout, text, cause):
    assert cause in look(layout, write(tmp_path, text, "20260101_B.txt"), date=date(2026, 1, 2)).reason


def test_members_of_two_archives_may_share_a_name_and_each_has_its_marker():
    layout = PLAIN.changed(key=["source_file", "source_line"], marker=[Record("", [Count()])])
    files = {"a.gz.ok": "1", "b.gz.ok": "2", "a.gz": gzip.compress(b"id,amount\nx,1\n")}
    files["b.gz"] = gzip.compress(b"id,amount\nx,1\ny,1\n")
    trial = run_step(step_for(layout, Fetch("bank", "*.gz", marker="{file}.ok")), DAY, files=files)
    assert trial.query("SELECT DISTINCT source_file FROM pay") == [("a.gz/a",), ("b.gz/b",)]


@pytest.mark.parametrize(("manifest", "cause"), [("a,x,1\n", "b: is not listed"), ("", "does not state")])
def test_a_manifest_must_cover_every_file_and_group(manifest, cause):
    layout = PLAIN.changed(marker=[Record("", [Text("name", states="file"), Text("id"), Count(per="id")])])
    files = {"in/a": "id,amount\nx,1\n", "in/b": "id,amount\ny,1\n", "list": manifest}
    assert cause in run_step(step_for(layout, Fetch("bank", "in/*", marker="list")), DAY, files=files).message
