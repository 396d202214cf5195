"""A workspace moves from SQLite to a server."""

import json
from decimal import Decimal

import pytest

from tests.support.office import DAY, NEXT_DAY, counts, lines
from tests.support.sql import query

pytestmark = pytest.mark.parametrize("database_kind", ["postgresql", "mariadb", "mysql"])


def move(office, url, *arguments, expect=0):
    old = office.url.removeprefix("sqlite:///")
    office.settings["TMINUS_DATABASE_URL"] = url
    return json.loads(office.tminus("import", "sqlite", old, *arguments, "--json", expect=expect))


def test_rows_rejects_and_an_unfinished_load_come_along(office, database_url):
    office.deliver(lines(1, 2) + '007,0.10," NA,\\日"\n3,bad,\n')
    office.run("-p", "skip_limit=1")
    office.deliver(lines(4, 5, 6, 7) + "8,bad,\n", day=NEXT_DAY)
    office.run(day=NEXT_DAY, expect=1)
    office.query("CREATE TABLE notes AS SELECT 'text'")
    for url in (office.url, database_url):
        query(url, "CREATE TABLE shop (id INTEGER PRIMARY KEY)")
        query(
            url,
            "CREATE TABLE ledger (shop INTEGER, amount NUMERIC(9, 2), "
            "FOREIGN KEY (shop) REFERENCES shop (id))",
        )
    office.query("INSERT INTO shop VALUES (1)")
    office.query("INSERT INTO ledger VALUES (1, 0.07)")
    shown = office.ask("show")

    assert "--leave notes" in move(office, database_url, expect=2)["error"]
    rows = {"pay": 7, "shop": 1, "ledger": 1}
    assert move(office, database_url, "--leave", "notes") == {
        "executions": 2,
        "rows": rows,
        "left": ["notes"],
    }
    assert query(database_url, "SELECT amount FROM ledger") == [(Decimal("0.07"),)]
    assert "has rows already" in move(office, database_url, "--leave", "notes", expect=3)["error"]
    office.url = database_url
    assert office.ask("show") == shown
    assert office.query("SELECT memo FROM pay WHERE id = '007'") == [(" NA,\\日",)]
    office.run(expect=3)
    assert [each["raw"] for each in office.ask("rejects")] == ["3,bad,"]
    assert counts(office.run("-p", "skip_limit=1", day=NEXT_DAY)) == (5, 4, 0, 1)
    office.reload("-p", "skip_limit=1")
    assert (office.ids(DAY), office.ids(NEXT_DAY)) == ([1, 2, 7], [4, 5, 6, 7])


def test_nothing_is_copied_if_a_value_would_be_rounded(office, database_url):
    office.deliver(lines(1) + "2,0.25,\n")
    office.run()
    query(database_url, "CREATE TABLE pay (business_date DATE, id TEXT, amount NUMERIC(9, 1), memo TEXT)")
    assert "pay.amount has more than 1 decimal places" in move(office, database_url, expect=1)["error"]
    assert [query(database_url, f"SELECT * FROM {name}") for name in ("pay", "tminus_days")] == [[], []]
