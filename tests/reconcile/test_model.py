"""Whatever the order of the runs, the stored result is that of the model's one pass."""

import random
from collections import Counter
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.reconcile import model
from tests.reconcile.books import SIDES, Books, row
from tminus.reconcile import buckets, sieve
from tminus.reconcile.entries import Class

_DAYS = range(1, 6)
_TIMES = ("00:00", "00:30", "00:30:01", "12:00", "23:29:59", "23:30", "23:59:59.999")
_CHANGES = {
    "currency": ["USD"],
    "amount": ["-1.00", "1.0001", "123456789012345678.91"],
    "fee": [Decimal(0), Decimal("0.01"), Decimal("-0.01")],
    "status": ["paid", "PAID ", "PAYOUT"],
}


def plant(chance):
    """Few keys and mostly equal values, so that every class comes up, and across dates too."""

    def one(side, key, day):
        values = {name: chance.choice(others) for name, others in _CHANGES.items() if chance.random() < 0.15}
        return row(side, key, at=chance.choice(_TIMES), day=day, **values)

    keys = [None, "", "a", "A", "a ", "007", "7", "é", "e", *(f"k{number}" for number in range(12))]
    return [
        one(side, key, day)
        for key in keys
        for day in _DAYS
        for side in SIDES
        for _ in range(chance.choice([0, 0, 0, 0, 1, 1, 1, 1, 1, 2]))
    ]


def check(books, seed, runs, later_dates):
    """The first runs see other rows, which a later run of each date replaces."""
    chance, dates = random.Random(seed), [date(2026, 1, day) for day in runs]
    books.define(later_dates=later_dates)
    for rows, days in ((plant(chance), dates[-2:]), (plant(chance), dates)):
        books.fill(rows)
        for day in days:
            books.run(day)
    expected = model.classify(rows, set(dates), later_dates)
    assert books.figures() == model.figures(expected)
    listed = Counter(
        (entry["business_date"], entry["class"], side, entry["match_key"], entry[f"{side}_amount"])
        for entry in books.entries()
        for side in SIDES
        if entry[f"{side}_date"] == entry["business_date"] and entry["class"] != "matched"
    )
    assert listed == Counter(
        (each.day, kind, each.side, each.key or None, each.amount)
        for each, kind in expected
        if kind not in ("matched", "excluded")
    )
    return {kind for _, kind in expected}


def test_any_order_of_runs_gives_the_result_of_one_pass(each_books, database_kind):
    seen = set()

    @settings(
        max_examples=15 if database_kind == "sqlite" else 5,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(
        st.integers(), st.permutations(_DAYS), st.lists(st.sampled_from(_DAYS), max_size=1), st.integers(1, 3)
    )
    def run(seed, order, again, later_dates):
        seen.update(check(each_books, seed, [*order[seed % 2 :], *again], later_dates))

    run()
    assert seen == set(Class)


@pytest.mark.parametrize("database_kind", ["postgresql", "mariadb"])
def test_the_sides_may_be_in_two_databases_and_too_many_to_hold(database_url, tmp_path, monkeypatch):
    monkeypatch.setattr(buckets, "_MOST_HELD", 5)
    with closing(Books(tmp_path, f"sqlite:///{tmp_path / 'own.db'}", database_url)) as books:
        assert len(check(books, 1, [3, 1, 2, 4], 2)) > 7


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_postgresql_gives_the_same_with_too_many_suspects(each_books, monkeypatch):
    monkeypatch.setattr(sieve, "_MOST_SUSPECTS", 2)
    assert len(check(each_books, 2, [2, 1, 3], 1)) > 7
