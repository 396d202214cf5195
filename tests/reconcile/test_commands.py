"""The shipped reconcile job, and `tminus breaks`."""

import csv

import openpyxl
import pytest

from tests.support.office import DAY
from tests.support.server import ROOT

_HEADER = "txn_id,merchant_id,order_no,txn_time,txn_type,currency,amount,fee,status,memo\n"
_ORDERS = ("same", "000123", "=1+1", "twice", "twice", "")
_LEDGER = {"same": "1.00", "000123": "1.01", "twice": "1.00", "@ours": "-7.00"}


def prepare(office):
    for name in (
        "jobs/settlement.py",
        "jobs/reconcile.py",
        "handlers/settlement.py",
        "handlers/reconcile.py",
    ):
        office.write(name, (ROOT / name).read_text())
    rows = (
        f"T{number},M1,{order},{DAY} 12:00:00,PAY,CNY,1.00,0.01,SUCCESS,\n"
        for number, order in enumerate(_ORDERS)
    )
    office.deliver(_HEADER + "".join(rows), "settlement_1.csv").with_name("settlement_20260102.ok").touch()
    money = "TEXT" if office.url.startswith("sqlite") else "NUMERIC(18, 2)"
    columns = f"currency VARCHAR(3), amount {money}, fee {money}, status VARCHAR(16)"
    office.query(f"CREATE TABLE ledger (order_no VARCHAR(32), paid_at TIMESTAMP, {columns})")
    for order, amount in _LEDGER.items():
        office.query(
            f"INSERT INTO ledger VALUES ('{order}', '{DAY} 12:00:00', 'CNY', '{amount}', '0.01', 'SUCCESS')"
        )


def breaks(office, *arguments, **options):
    return office.ask("breaks", *arguments, name="reconcile", **options)


@pytest.fixture
def reconciled(office):
    prepare(office)
    office.run(name="settlement")
    office.run(name="reconcile")
    return office


def test_it_waits_for_the_load_and_then_names_each_break_with_its_line(each_office, webhook):
    prepare(office := each_office)
    office.settings["TMINUS_ALERTS__URLS"] = f"json://{webhook.address}"
    assert office.run(name="reconcile", expect=4)["status"] == "WAITING"
    office.run(name="settlement")
    result = office.run(name="reconcile")
    assert result["exit_code"] == "COMPLETED WITH BREAKS"
    assert {kind: count for kind, count in result["classes"].items() if count} == {
        "matched": 1,
        "missing_in_ledger": 2,
        "missing_in_statement": 1,
        "amount_differs": 1,
        "duplicate": 3,
    }
    assert office.run(name="reconcile", expect=3)["classes"] == result["classes"]
    assert {(each["match_key"], each["statement_line"]) for each in breaks(office)} == {
        *((order or None, line) for line, order in enumerate(_ORDERS[1:], 3)),
        ("twice", None),
        ("@ours", None),
    }
    [alert] = webhook.alerts
    assert "7 open breaks" in alert["title"]
    assert "amount_differs: 1; statement 1.00, ledger 1.01 CNY" in alert["message"]
    assert "settlement_1.csv:3" in office.tminus("breaks", "reconcile", "--date", DAY)


def test_a_resolution_survives_a_run_until_the_values_change(reconciled):
    ids = [each["break_id"] for each in breaks(reconciled)]
    reconciled.tminus("breaks", "reconcile", "--date", DAY, "--resolve", ids[0], expect=2)
    reconciled.tminus("breaks", "reconcile", "--date", DAY, "--resolve", "none", "--note", "x", expect=2)
    assert breaks(reconciled, *(f"--resolve={each}" for each in ids), "--note", "known") == {"resolved": 7}
    assert reconciled.reload(name="reconcile")["exit_code"] == "COMPLETED"
    assert [each["note"] for each in breaks(reconciled, "--all")] == ["known"] * 7

    reconciled.query("UPDATE ledger SET amount = '1.02' WHERE order_no = '000123'")
    assert reconciled.reload(name="reconcile")["exit_code"] == "COMPLETED WITH BREAKS"
    breaks(reconciled, "--reopen", ids[-1])
    assert [each["match_key"] for each in breaks(reconciled)] == ["000123", "@ours"]


def test_a_report_keeps_ids_as_text_and_has_no_formula(reconciled):
    book = openpyxl.load_workbook(reconciled.folder / f"reports/reconcile_{DAY}.xlsx")
    assert [cell.value for cell in book["Summary"][2]][:5] == ["CNY", "matched", 1, 1, 1]
    names, *rows = book["Breaks"].rows
    keys = [row[[cell.value for cell in names].index("match_key")] for row in rows]
    assert {cell.value for cell in keys if cell.data_type == "s"} == {"000123", "=1+1", "twice", "@ours"}

    breaks(reconciled, "--report", "mine.csv")
    text = (reconciled.folder / "mine.csv").read_text(encoding="utf-8-sig")
    assert text == (reconciled.folder / f"reports/reconcile_{DAY}.csv").read_text(encoding="utf-8-sig")
    cells = {cell for row in csv.reader(text.splitlines()) for cell in row}
    assert cells >= {"000123", "'=1+1", "'@ours", "-7.00"}


def test_a_flow_routes_on_breaks(reconciled):
    reconciled.define("""
        from jobs.reconcile import reconcile
        tell = Tasklet("tell", lambda step: note("breaks"))
        pay = Job("pay", reconcile.steps["match"].on({"COMPLETED WITH BREAKS": tell, "COMPLETED": NEXT}))
    """)
    assert reconciled.run()["exit_code"] == "COMPLETED WITH BREAKS"
    assert reconciled.notes() == ["breaks"]


def test_a_reload_of_the_statement_makes_the_reconciliation_stale(reconciled):
    reconciled.deliver(f"{_HEADER}T9,M1,same,{DAY} 12:00:00,PAY,CNY,1.00,0.01,SUCCESS,\n", "settlement_1.csv")
    reconciled.reload(name="settlement")
    status = reconciled.ask("status", name="reconcile", day=None)
    assert status["handlers"][0]["stale"]
    assert status["days"][0]["state"] == "COMPLETED WITH BREAKS"
    assert breaks(reconciled)
    assert "this result is stale" in reconciled.stderr


def test_one_job_may_load_a_table_without_a_key_and_reconcile_it(office):
    office.define("""
        columns = Column("business_date", Date), Column("id", Text), Column("amount", Text)
        plain = Table("plain", MetaData(), *columns)
        sides = {"statement": Side(plain), "ledger": Side("SELECT * FROM plain WHERE :date IS NULL")}
        pay = Job("pay", load(TableWriter(plain)), Reconcile("match", key="id", compare=["amount"], **sides))
    """)
    office.deliver("id,amount\na,1\nb,2\na,3\n")
    office.run()
    lines = {each["statement_amount"]: each["statement_line"] for each in office.ask("breaks")}
    assert lines == {"1.00": 2, "2.00": 3, "3.00": 4}
