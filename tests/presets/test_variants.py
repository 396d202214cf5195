"""Other files of the presets' formats: long ones, parts, older versions, other column orders, wrong days."""

import csv
import zipfile
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

from tests.presets import makers
from tests.support.reading import look, step_for, write
from tests.support.server import ROOT
from tminus import Fetch
from tminus.files.layouts import blocks
from tminus.presets import PRESETS
from tminus.steps import ByFile, PartitionedStep
from tminus.testing import run_step

DAY, ROWS = date(2026, 3, 10), makers.sales(60)


def sample(name, encoding="utf-8-sig"):
    return (ROOT / "tests/samples" / name).read_text(encoding)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1500)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("preset", PRESETS)
def test_a_file_of_many_blocks_resumes_within_one(preset, tmp_path):
    options = {"nacha": {"batch_rows": 7}, "paypal_stl": {"part_rows": 25}, "alipay_trade_bill": {"parts": 2}}
    paths = getattr(makers, preset)(tmp_path, ROWS, **options.get(preset, {}))
    step, files = (
        step_for(PRESETS[preset], chunk_size=11),
        {f"in/{path.name}": path.read_bytes() for path in paths},
    )
    whole = run_step(step, DAY, files=files)
    assert (whole.status, whole.counts.written) == ("COMPLETED", 60), whole.message
    assert sum(Decimal(amount) for (amount,) in whole.query("SELECT amount FROM pay")) == (
        0 if "adyen" in preset else makers.total(ROWS)
    )
    resumed = run_step(step, DAY, files=files, crash_after_chunk=3).restart()
    assert resumed.query("SELECT * FROM pay") == whole.query("SELECT * FROM pay")


@pytest.mark.parametrize("preset", sorted(PRESETS.keys() - {"stripe_payout_itemized"}))
def test_a_cut_file_is_never_loaded(preset, tmp_path):
    [path] = getattr(makers, preset)(tmp_path, ROWS[:6])
    data = path.read_bytes()
    # Without a trailer, a cut between rows cannot show; NACHA's last line is only a filler.
    cuts = range(len(data) // 3, len(data) - (98 if preset == "nacha" else 9), 37)
    for cut in (cut for cut in cuts if preset != "unionpay_zm" or 0 < cut % 610 < 607):
        path.write_bytes(data[:cut])
        assert look(PRESETS[preset], [path], date=DAY).outcome in ("reject", "wait"), cut


def test_a_cut_stripe_file_shows_against_the_payout(tmp_path):
    layout, paths = PRESETS["stripe_payout_itemized"], makers.stripe_payout_itemized(tmp_path, ROWS)
    payout = makers.total(ROWS) - Decimal(sum(row.fee for row in ROWS)) / 100
    assert look(layout, paths, payout=payout).outcome == "load"
    assert f"stated as {payout + 1}, but {payout} was found" in look(layout, paths, payout=payout + 1).reason


@pytest.mark.parametrize(
    ("preset", "account"),
    [
        ("wechat_trade_bill", "1900000000"),
        ("alipay_trade_bill", "20880000000000000156"),
        ("unionpay_zm", "777000000000001"),
        ("paypal_stl", "EXAMPLE000001"),
        ("nacha", None),
    ],
)
def test_another_day_or_account_is_refused(preset, account, tmp_path):
    layout, paths = PRESETS[preset], getattr(makers, preset)(tmp_path, ROWS)
    assert look(layout, paths, date=DAY, account=account).outcome == "load"
    assert "2026-03-10, but this run is for 2026-03-11" in look(layout, paths, date=date(2026, 3, 11)).reason
    assert look(layout.changed(checks=["account"]), paths, date=date(2026, 3, 11)).outcome == "load"
    if account:
        assert f"the account {account}, but this run is for X" in look(layout, paths, account="X").reason


@pytest.mark.parametrize("repeats_head", [False, True])
def test_paypals_parts_are_held_back_until_all_are_there(tmp_path, repeats_head):
    layout, parts = PRESETS["paypal_stl"], makers.paypal_stl(tmp_path, ROWS, 25, repeats_head)
    for some in (parts[:1], parts[:2], parts[1:], parts[::2]):
        assert look(layout, some).outcome == "wait"
    assert (look(layout, parts).rows, list(look(layout, parts).by_currency)) == (60, ["JPY", "USD"])
    other = write(tmp_path, parts[0].read_bytes() + b"\n", "STL-20260310.01.011.CSV")
    assert "one version only" in look(layout, parts + other).reason


def test_paypals_parts_load_side_by_side(tmp_path):
    files = {f"in/{path.name}": path.read_bytes() for path in makers.paypal_stl(tmp_path, ROWS, 25)}
    step = PartitionedStep("all", step_for(PRESETS["paypal_stl"]), by=ByFile(Fetch("bank", "in/*")))
    assert run_step(step, DAY, files=files).counts.written == 60


def test_a_currency_without_its_footer_is_refused(tmp_path):
    [path] = makers.paypal_stl(tmp_path, ROWS)
    path.write_text(
        "".join(line for line in path.read_text().splitlines(True) if not line.startswith('"SF","JPY'))
    )
    assert "does not state the sum" in look(PRESETS["paypal_stl"], [path]).reason


def test_wechats_older_and_narrower_bills(tmp_path):
    lines = sample("wechat_1900000000_ALL_2026-03-10.csv").splitlines()
    names = lines[0].replace("特约", "子").replace("应结订单金额", "总金额").split(",")
    rows = [names, *(line.split(",") for line in lines[1:-2])]
    trailer = (
        "总交易单数,总交易额,总退款金额,总企业红包退款金额,手续费总金额\n`16,`12751.27,`1754.20,`0.00,`65.99"
    )
    older = write(tmp_path, "\n".join([*(",".join(row[:24]) for row in rows), trailer]))
    assert look(PRESETS["wechat_trade_bill"], older).sums["amount"] == Decimal("10997.07")
    paid = [",".join(row[:14] + row[20:]) for row in rows if "`REFUND" not in row]
    success = write(tmp_path, "\n".join([*paid, "总交易单数,应结订单总金额", "`14,`12751.27"]))
    assert look(PRESETS["wechat_trade_bill"], success).sums["amount"] == Decimal("12751.27")


@pytest.mark.parametrize(
    ("preset", "name"),
    [
        ("adyen_settlement_details", "settlement_detail_report_batch_41.csv"),
        ("stripe_payout_itemized", "stripe_payout_itemized_2026-03-10.csv"),
    ],
)
def test_other_columns_in_another_order(preset, name, tmp_path):
    rows = csv.reader(sample(name).splitlines(True))
    with (path := tmp_path / name).open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(["Store", *row[::-1]] for row in rows)
    found, usual = (look(PRESETS[preset], [each]) for each in (path, ROOT / "tests/samples" / name))
    assert found.records == [record | {"store": "Store"} for record in usual.records]


def test_a_bare_comma_in_an_alipay_bill_needs_a_column_that_absorbs_it():
    layout = PRESETS["alipay_trade_bill"].changed(absorbs="商品名称")
    found = look(layout, [ROOT / "tests/samples/20880000000000000156_20260312.csv.zip"])
    assert (found.outcome, "," in found.records[3]["商品名称"]) == ("load", True)


def test_nacha_with_its_blanks_stripped_and_with_a_wrong_hash(tmp_path):
    text = "\n".join(map(str.rstrip, sample("ACH_20260310.ach").splitlines()))
    assert look(PRESETS["nacha"], write(tmp_path, text)).records[-1]["Batch Number"] == "0000002"
    wrong = look(PRESETS["nacha"], write(tmp_path, text.replace("63299916346", "63299916356")))
    assert wrong.reason.startswith(
        "a.txt:13: the hash of Receiving DFI Identification is stated as 799572004"
    )


def test_unionpays_year_turns_with_the_day(tmp_path):
    line = sample("INN26031088ZM_777000000000001", "gbk").splitlines()[0].replace("0309230015", "1231230015")
    found = look(
        PRESETS["unionpay_zm"], write(tmp_path, line, "INN27010188ZM_1", "gbk"), date=date(2027, 1, 1)
    )
    assert str(found.records[0]["交易传输时间"]) == "2026-12-31 23:00:15"


def test_an_alipay_bill_that_lacks_a_part_is_refused(tmp_path):
    with zipfile.ZipFile(*makers.alipay_trade_bill(tmp_path, ROWS, parts=2)) as whole:
        paths = [whole.extract(name, tmp_path) for name in whole.namelist()[:2]]
    assert "the sum of 商家实收" in look(PRESETS["alipay_trade_bill"], list(map(Path, paths))).reason
