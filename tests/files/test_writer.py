"""Output files: exact, whole, once, and delivered."""

import csv
import io
import itertools
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from tests.support.office import lines
from tminus import ChunkStep, Delimited
from tminus.files.output.encoders import DelimitedEncoder
from tminus.layouts import FixedWidth, JsonLines, Parquet
from tminus.testing import run_step
from tminus.writers import FileWriter

ITEMS = [
    {"id": "007", "amount": Decimal("1.50"), "day": date(2026, 1, 2)},
    {"id": 'a,"b', "amount": Decimal("-200.125"), "day": None},
    {"id": "中", "amount": None, "day": date(2026, 1, 3)},
]


def write(*arguments, items=ITEMS, crash=None, skip_limit=0, **options):
    step = ChunkStep(
        "s",
        reader=items,
        writer=FileWriter("out/file", *arguments, **options),
        chunk_size=1,
        skip_limit=skip_limit,
    )
    trial = run_step(step, crash_after_chunk=crash)
    if crash:
        [part] = (trial.folder / "out").iterdir()
        assert part.name.startswith(".")
        with part.open("ab") as torn:
            torn.write(b"half a li")
        trial.restart()
    assert [path.name for path in (trial.folder / "out").iterdir()] == ["file"], trial
    return (trial.folder / "out/file").read_bytes()


def footer(step):
    return f"TOTAL {step.counts.written}"


@pytest.mark.parametrize("crash", [None, 1, 3])
@pytest.mark.parametrize(
    ("layout", "options", "expected"),
    [
        (Delimited(), {}, 'id,amount,day\n007,1.50,2026-01-02\n"a,""b",-200.125,\n中,,2026-01-03\n'.encode()),
        (
            Delimited(";", encoding="gbk", decimal_mark=","),
            {"columns": ["Amount", "id"], "header": lambda: ["A", "B"], "footer": footer, "line_end": "\r\n"},
            'A\r\nB\r\n1,50;007\r\n-200,125;"a,""b"\r\n;中\r\nTOTAL 3\r\n'.encode("gbk"),
        ),
        (
            FixedWidth({"id": 4, "_": 1, "amount": 8}),
            {"footer": footer},
            '007      1.50\na,"b -200.125\n中          \nTOTAL 3\n'.encode(),
        ),
        (
            JsonLines(),
            {"columns": ["amount"]},
            b'{"amount":"1.50"}\n{"amount":"-200.125"}\n{"amount":null}\n',
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_file_is_the_same_whatever_the_crash(layout, options, expected, crash):
    assert write(layout, crash=crash, **options) == expected


@pytest.mark.parametrize("crash", [None, 2])
def test_parquet_keeps_every_digit(crash):
    assert parquet.read_table(io.BytesIO(write(Parquet(), crash=crash))).to_pylist() == ITEMS


def test_text_is_never_a_formula():
    texts = ["=1+1", " @SUM(A1)", "-2+3+cmd|x", "+86 138-0000", "-1.50", "-"]
    expected = "'=1+1\n' @SUM(A1)\n'-2+3+cmd|x\n+86 138-0000\n-1.50\n-\n"
    assert write(items=texts).decode() == expected
    assert write(items=texts, guard_formulas=False).decode() == expected.replace("'", "")


def test_what_does_not_fit_is_a_reject_and_is_never_cut():
    assert (
        write(FixedWidth({"a": 3}, encoding="latin-1"), items=["abcd", "é", "中", "a\nb"], skip_limit=3)
        == b"\xe9  \n"
    )


def test_a_name_that_cannot_be_written_fails_the_step_and_leaves_no_file_without_its_header():
    writer = FileWriter("file", Delimited(encoding="latin-1"))
    trial = run_step(ChunkStep("s", reader=[{"金额": 1}], writer=writer))
    assert "'金额' has a character that latin-1 lacks" in trial.message
    assert not (trial.folder / "file").exists()


def test_values_have_one_spelling():
    row = (True, datetime(2026, 1, 2, 3, 4, tzinfo=UTC), Decimal("1E-8"), 10**20)
    assert write(items=[row]) == b"true,2026-01-02 03:04:00+00:00,0.00000001,100000000000000000000\n"


@given(st.integers(1, 3).flatmap(lambda n: st.lists(st.tuples(*[st.text('a ,"\r\né')] * n), min_size=1)))
def test_a_csv_reader_reads_back_what_was_written(rows):
    data, problems = DelimitedEncoder(Delimited(), [], "\n", guard_formulas=True).encode(rows)
    assert (list(map(tuple, csv.reader(io.StringIO(data.decode(), newline="")))), problems) == (rows, {})


EXPORT = """
    upload = Upload("partner", "{date:%Y%m%d}/{name}", marker="{date:%Y%m%d}/{name}.ok")
    pay = Job("pay", load(FileWriter("out/pay.csv", footer="END", upload=upload)))
"""


def test_killed_at_any_commit_the_partner_gets_the_file_and_its_marker_once(office, sshd):
    office.define(EXPORT)
    (partner := office.folder / "partner").mkdir()
    office.settings |= sshd.environment(partner, "partner")
    for number, (commit, side) in enumerate(itertools.product(range(6, 99), ("before", "after"))):
        day, content = f"{1950 + number}-01-01", lines(number, 1000, 1001)
        office.deliver(content, day=day)
        collected = []
        for trap in ({"action": "SIGKILL", "commit": commit, "side": side}, None):
            status = office.start("run", "pay", "--date", day, trap=trap).wait().status
            for path in sorted(partner.glob("*/[!.]*")):  # the partner takes each file as soon as it is there
                collected.append((path.name, path.read_text()))
                path.unlink()
            if trap and status == 0:
                assert commit > 12
                return
        assert collected == [("pay.csv", content + "END\n"), ("pay.csv.ok", "")]
        assert [path.name for path in (*partner.glob("*/*"), *office.folder.glob("out/*"))] == ["pay.csv"]


def test_a_whole_file_that_is_lost_before_it_has_its_name_fails_the_restart(office):
    office.define('pay = Job("pay", load(FileWriter("out/{date}.csv", footer="END")))')
    for commit in range(6, 99):
        office.deliver(lines(commit), day=(day := f"{1950 + commit}-01-01"))
        trap = {"action": "SIGKILL", "commit": commit, "side": "before"}
        assert office.start("run", "pay", "--date", day, trap=trap).wait().status == -9
        if (file := office.folder / f"out/{day}.csv").exists():
            break
    file.write_text(file.read_text().replace("END", "OLD"))
    assert "was whole when" in office.start("run", "pay", "--date", day).wait().output["stdout"]
    office.run("--reload", "--reason", "lost", day=day)
    assert file.read_text() == lines(commit) + "END\n"


def test_a_file_that_the_partner_has_not_collected_is_replaced_only_by_a_reload(office):
    office.define(EXPORT)
    theirs = office.write("partner/20260102/pay.csv", "earlier")
    office.settings["TMINUS_SOURCES__PARTNER__URL"] = "file:partner"
    office.deliver(lines(1))
    assert ("may not have been collected" in office.run(expect=1)["message"], theirs.read_text()) == (
        True,
        "earlier",
    )
    office.reload()
    assert theirs.read_text() == lines(1) + "END\n"
