"""What a Reconcile step and its sides can be told."""

from datetime import date
from decimal import Decimal

import pytest

from tests.reconcile.books import DAY, pair, row
from tests.support.sql import query
from tminus.errors import TminusError, UsageError
from tminus.reconcile import sieve
from tminus.steps import Reconcile, Side
from tminus.writers import Const


def test_rows_of_one_key_are_summed_by_currency(each_books):
    rows = [
        *(row("statement", "split", amount) for amount in ("0.10", "0.20")),
        row("ledger", "split", "0.30"),
        row("statement", "two", "5.00"),
        row("statement", "two", "5.00", currency="USD"),
        row("ledger", "two", "10.00"),
        *pair("twice"),
        row("ledger", "twice"),
    ]
    found = each_books.reconcile(rows, statement={"summed": True})
    assert found == {"matched": 1, "amount_differs": 1, "currency_differs": 1, "duplicate": 3}
    assert each_books.figures()[DAY, "matched", "CNY", "statement_rows"] == 2


def test_a_tolerance_includes_its_limit_and_the_summary_keeps_both_sums(each_books):
    rows = [row("statement", key, "1.00") for key in "ab"] + [
        row("ledger", "a", "1.01"),
        row("ledger", "b", "0.9899"),
    ]
    assert each_books.reconcile(rows, tolerance={"amount": "0.01"}) == {"matched": 1, "amount_differs": 1}
    assert each_books.figures()[DAY, "matched", "CNY", "ledger_amount"] == Decimal("1.01")


def test_every_difference_is_recorded_and_only_compared_fields_count(books):
    rows = [row("statement", "a", "1.00", fee=Decimal(1)), row("ledger", "a", "2.00", status="OPEN")]
    assert books.reconcile(rows) == {"amount_differs": 1}
    assert [entry["differences"] for entry in books.entries()] == ["amount,fee,status"]
    assert books.reconcile(rows, compare=["currency", "status"]) == {"status_differs": 1}


def test_a_side_may_be_a_query_with_other_names_and_a_key_may_have_parts(each_books):
    rows = [*pair("a"), *pair("a", status="BACK"), *pair("b"), row("statement", "c", day=3)]
    source = """SELECT order_no AS ref, status, amount AS total, paid_at FROM ledger
        WHERE paid_at >= :day_start AND paid_at < :day_end AND order_no NOT LIKE 'b%' -- not these"""
    ledger = {"source": source, "columns": {"order_no": "ref", "amount": "total", "currency": Const("CNY")}}
    found = each_books.reconcile(
        rows, ledger=ledger, key=["order_no", "status"], compare=["currency", "amount"]
    )
    assert found == {"matched": 2, "missing_in_ledger": 1}


def test_the_day_may_end_at_another_hour_and_a_side_may_keep_another_zone(each_books):
    rows = [
        row("statement", "evening", at="23:45", day=1),
        row("ledger", "evening", at="15:45", day=1),
        row("statement", "next", at="23:00"),
        row("ledger", "edge", at="14:50"),
        row("ledger", "midnight", at="16:00", day=1),
    ]
    found = each_books.reconcile(rows, zone="Asia/Shanghai", day_ends="23:00", ledger={"zone": "UTC"})
    assert found == {"matched": 1, "pending": 1, "missing_in_statement": 1}


def test_a_pending_row_is_matched_by_the_next_date_or_becomes_a_break(books):
    late = [row("statement", "late", at="23:59"), row("ledger", "late", at="00:01", day=3)]
    assert books.reconcile([*late, row("statement", "lost", at="23:59")]) == {"pending": 2}
    for day, rest in ((3, "pending"), (4, "pending"), (5, "missing_in_ledger")):
        assert books.run(date(2026, 1, day)).exit_code == "COMPLETED"
        assert books.classes() == {"matched": 1, rest: 1}
    [(title,)] = books.launcher.query("SELECT title FROM tminus_alert")
    assert "2026-01-02 has 1 open break" in title


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_a_side_that_changes_between_two_queries_is_read_again(each_books, monkeypatch):
    monkeypatch.setattr(sieve, "suspects", lambda *_: [])  # as before the change
    found = each_books.reconcile([*pair("a"), row("statement", "b"), row("ledger", "b", "3.00")])
    assert found == {"matched": 1, "amount_differs": 1}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("UPDATE ledger SET amount = '1,5'", "in the ledger, the amount of 'a'"),
        ("UPDATE ledger SET amount = '0.123456789'", "in the ledger, the amount of 'a'"),
        ("ALTER TABLE ledger RENAME COLUMN fee TO fees", "no column 'fee'.*fees.*leave it out of compare"),
        ("DROP TABLE ledger", "cannot read the ledger.*no such table"),
    ],
)
def test_a_side_that_cannot_be_read_keeps_the_result_before(books, change, words):
    before = books.reconcile([*pair("a"), row("statement", "b")])
    query(books.url, change)
    with pytest.raises(TminusError, match=words):
        books.run()
    assert (books.classes(), len(books.entries())) == (before, 1)


@pytest.mark.parametrize(
    "options",
    [
        {"tolerance": {"amount": 0.01}},
        {"tolerance": {"status": "1"}},
        {"tolerance": {"fee": "-1"}},
        {"compare": "amount"},
        {"key": []},
        {"later_dates": 0},
        {"zone": "Mars"},
        {"day_ends": "late"},
        {"ledger": "ledger"},
    ],
)
def test_a_wrong_definition_is_refused(options):
    with pytest.raises(UsageError):
        Reconcile("match", **{"statement": Side("a"), "ledger": Side("b"), "key": "id", **options})
