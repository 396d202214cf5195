"""Ledgers as people really create them."""

import pytest

from tests.reconcile.books import row
from tests.support.sql import query
from tminus.errors import TminusError


def ledger(books, time_type, amount_type, *rows):
    books.fill([])
    query(books.url, "DROP TABLE ledger")
    query(books.url, f"CREATE TABLE ledger (order_no VARCHAR(9), paid_at {time_type}, amount {amount_type})")
    for key, time, amount in rows:
        query(books.url, f"INSERT INTO ledger VALUES ('{key}', {time}, {amount})")


def reconcile(books, amounts, ledger=(), **options):
    for key, amount in amounts.items():
        values = f"'{key}', '{row('statement', key).time}', '{amount}'"
        query(books.url, f"INSERT INTO statement (order_no, paid_at, amount) VALUES ({values})")
    books.define(ledger={"exclude": None, **dict(ledger)}, compare=["amount"], **options)
    books.run()
    return books.classes()


def test_a_double_is_read_without_its_noise(each_books):
    amounts = {
        "noise": ("0.30000000000000004", "0.30"),
        "large": ("274200275009.14",) * 2,
        "tiny": ("0.0001",) * 2,
    }
    amounts["cent"] = "9999999999999.98", "9999999999999.99"
    ledger(
        each_books,
        "DATE",
        "DOUBLE PRECISION",
        *((key, "'2026-01-02'", each[0]) for key, each in amounts.items()),
    )
    found = reconcile(each_books, {key: each[1] for key, each in amounts.items()}, day_ends="23:00")
    assert found == {"matched": 3, "amount_differs": 1}
    query(each_books.url, "UPDATE ledger SET amount = 12345678901234.56")
    with pytest.raises(TminusError, match="too large to hold cents"):
        each_books.run()


@pytest.mark.parametrize("database_kind", ["postgresql", "mariadb"])
def test_a_small_float_or_a_number_for_a_time_is_refused(each_books):
    for types, words in ((("DATE", "FLOAT4"), "loses cents"), (("BIGINT", "NUMERIC"), "must hold times")):
        ledger(each_books, *types)
        with pytest.raises(TminusError, match=words):
            reconcile(each_books, {})


def test_sqlite_finds_the_day_however_a_time_is_written(books):
    inside = ("2026-01-02T12:00:00", "2026-01-01T15:00:00Z", "2026-01-02 22:59:59.9+08:00", "2026-01-02")
    outside = ("2026-01-01T22:59", "2026-01-02T15:00:00Z", "2026-01-01T23:30:00+09:00")
    ledger(books, "TEXT", "TEXT", *((n, f"'{time}'", 1) for n, time in enumerate((*inside, *outside))))
    amounts = dict.fromkeys(map(str, range(len(inside))), "1")
    assert reconcile(books, amounts, zone="Asia/Shanghai", day_ends="23:00") == {"matched": len(inside)}


@pytest.mark.parametrize(
    ("time", "options", "words"),
    [
        ("1767355200", {}, "must hold times.*found 1767355200"),
        ("'2026/01/02 12:00:00'", {}, "must hold times"),
        ("'2026-01-02 12:00:00'", {"day": "paid_at"}, "for times, use time="),
        ("NULL", {"columns": {"amuont": "x"}}, "'amuont'.*amount"),
        ("NULL", {"source": "SELECT * FROM ledger"}, "must pick the date's rows"),
    ],
)
def test_what_would_leave_rows_out_is_refused(books, time, options, words):
    ledger(books, "", "TEXT", ("a", time, 1))
    with pytest.raises(TminusError, match=words):
        reconcile(books, {}, options)
