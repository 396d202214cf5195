"""preview and new, as a new user meets them."""

import json
import shutil
from datetime import date

import pytest
import xlsxwriter

from tests.support.office import lines
from tests.support.server import ROOT
from tminus.operations.dated_names import pattern_of

SAMPLES = ROOT / "tests/samples"


def test_preview_lists_every_problem_with_its_line_and_needs_no_database(office):
    office.settings["TMINUS_DATABASE_URL"] = "postgresql://nobody@127.0.0.1:1/none"
    path = office.deliver(lines(1, 2) + "3,x,\n4,1.005,\n4.2E+27,1,\n")
    found = json.loads(office.tminus("preview", path, "--layout", "pay", "--json", expect=1))
    assert [problem["line"] for problem in found["problems"]] == [4, 5, 6]
    assert (found["outcome"], found["rows"], found["sums"]) == ("reject", 2, {"amount": "3.00"})
    path.with_name("ok").unlink()
    assert office.tminus("preview", path, "--layout", "pay", expect=4).startswith("wait: the marker ok")


def test_preview_of_a_preset(office):
    text = office.tminus("preview", SAMPLES / "ACH_20260310.ach", "--layout", "nacha", "--date", "20260310")
    assert text.endswith("sum of amount in USD: 558.80\nload: 14 rows\n")
    assert ("0039771994" in text, "SAMPLE PAYEE" in text) == (False, False)
    office.tminus("preview", SAMPLES / "ACH_20260310.ach", "--layout", "nacah", expect=2)
    assert "did you mean 'nacha'" in office.stderr


@pytest.mark.parametrize(
    ("name", "options", "written", "count"),
    [
        ("20880000000000000156_20260310.csv.zip", [], "layout = alipay_trade_bill", 14),
        ("INN26031088ZM_777000000000001", [], "INN{date:%y%m%d}88ZM", 15),
        ("Umsatzanzeige_20260310.csv", ["--encoding", "latin-1"], 'Money("Betrag")', 14),
    ],
)
def test_new_writes_a_job_that_loads_its_sample(office, name, options, written, count):
    shutil.copy(SAMPLES / name, office.folder)
    office.tminus("new", "acme", "--from", name, *options)
    assert written in (office.folder / "jobs/acme.py").read_text()
    assert office.run(name="acme", day="2026-03-10")["written"] == count
    office.tminus("new", "acme", "--from", name, expect=2)


@pytest.mark.parametrize(
    ("name", "stated", "pattern"),
    [
        ("N_31122025.txt", None, "N_{date:%d%m%Y}.txt"),
        ("N_20122025.txt", None, "N_{date:%d%m%Y}.txt"),
        ("N 12-31-2025.txt", None, "N {date:%m-%d-%Y}.txt"),
        ("N_04012026.txt", date(2026, 1, 4), "N_{date:%d%m%Y}.txt"),
        ("N_260104.txt", date(2026, 1, 4), "N_{date:%y%m%d}.txt"),
        ("120521_2026_01_04.txt", None, "120521_{date:%Y_%m_%d}.txt"),
        ("04JAN2026[1].txt", None, "{date:%d%b%Y}[[]1].txt"),
        ("900001.txt", None, "900001.txt"),
    ],
)
def test_the_pattern_comes_from_the_date_in_the_name(name, stated, pattern):
    assert pattern_of(name, stated)[0] == pattern


def test_new_asks_where_it_would_have_to_guess(office):
    (office.folder / "N_02012026.txt").write_bytes(
        "id|name|amount\n1|Müller|1,50\n2|Ärger|2,50\n".encode("cp1252")
    )
    new = ("new", "nord", "--from", "N_02012026.txt", "--json")
    assert "add --encoding" in office.tminus(*new, expect=2)
    assert "2026-02-01" in office.tminus(*new, "--encoding", "cp1252", expect=2)
    office.tminus(*new, "--encoding", "cp1252", "--date", "2026-01-02")
    office.run(name="nord", day="2026-01-03", expect=4)
    assert office.run(name="nord")["written"] == 2


def test_new_keeps_a_headers_text_as_text(office):
    office.write("a.csv", '"id"")+exit()#",amount\n007,1.50\n008,2.00\n')
    office.tminus("new", "acme", "--from", "a.csv")
    office.run(name="acme")
    assert office.query("SELECT id_exit, amount FROM acme") == [("007", "1.50"), ("008", "2.00")]


def test_new_declares_a_last_line_of_totals_and_preview_takes_an_encoding(office):
    sample = office.folder / "in/HX_20260102.csv"
    sample.parent.mkdir()
    text = "对账单\n流水号;户名;状态;金额;手续费\nT1;张三;S;1.200,00;0,10\n"
    text += "T2;李四;S;3,50;0,20\n合计;2;1.203,50;X\n"
    sample.write_bytes(text.encode("gbk"))
    assert "encoding" in office.tminus("preview", sample, expect=1)
    assert "张三" in office.tminus("preview", sample, "--encoding", "gbk", expect=1)
    office.tminus("new", "hx", "--from", sample, "--encoding", "gbk")
    assert not office.stderr
    assert office.run(name="hx")["written"] == 2
    sample.write_bytes(text.replace("3,50;0", "3,51;0").encode("gbk"))
    assert "1203.50" in office.reload(name="hx", expect=1)["message"]


def test_a_workbook_gets_a_layout_whose_totals_are_checked(office):
    def save(path, total):
        with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
            sheet = book.add_worksheet()
            sheet.write("A1", "Nord Bank")
            sheet.write_row("A3", ["txn_id", "day", "currency", "amount", "fee", "net"])
            sheet.write_row("A4", ["007", date(2026, 1, 2), "EUR", 10.5, 10.2])
            sheet.write_formula("F4", "=D4-E4", None, 10.5 - 10.2)
            sheet.write_row("A5", ["008", date(2026, 1, 2), "EUR", 1200, 0.8, 1199.2])
            sheet.write_row("A6", ["Total", None, "EUR", total, 11, 1199.5])

    (office.folder / "mail").mkdir()
    save(sample := office.folder / "nord_20260102.xlsx", 1210.5)
    office.tminus("new", "nord", "--from", sample)
    assert office.run(name="nord")["exit_code"] == "COMPLETED"
    assert office.query("SELECT txn_id, net FROM nord") == [("007", "0.30"), ("008", "1199.20")]
    save(corrected := office.folder / "mail/corrected.xlsx", 1211.5)
    assert "matches nord_20260102.xlsx" in office.reload("--files", "mail", name="nord", expect=2)["message"]
    corrected.rename(corrected.with_name(sample.name))
    refusal = office.reload("--files", "mail", name="nord", expect=1)["message"]
    assert "nord_20260102.xlsx:6: the sum of amount is stated as 1211.50" in refusal
