"""A workspace moves from SQLite to a server."""

import json

import pytest

from tests.support.office import DAY, NEXT_DAY, counts, lines
from tests.support.sql import query

pytestmark = pytest.mark.parametrize("database_kind", ["postgresql", "mariadb", "mysql"])


def move(office, url, expect=0):
    old = office.url.removeprefix("sqlite:///")
    office.settings["TMINUS_DATABASE_URL"] = url
    return json.loads(office.tminus("import", "sqlite", old, "--json", expect=expect))


def test_rows_rejects_and_an_unfinished_load_come_along(office, database_url):
    office.deliver(lines(1, 2) + '007,0.10," NA,\\日"\n3,bad,\n')
    office.run("-p", "skip_limit=1")
    office.deliver(lines(4, 5, 6, 7) + "8,bad,\n", day=NEXT_DAY)
    office.run(day=NEXT_DAY, expect=1)
    office.query("CREATE TABLE notes (text TEXT)")
    shown = office.ask("show")

    assert move(office, database_url) == {"executions": 2, "rows": {"pay": 7}, "left": ["notes"]}
    assert "has rows already" in move(office, database_url, expect=3)["error"]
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
