"""QueryReader, SqlWriter and upserts, on each database."""

import itertools
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sqlalchemy import Column, Date, MetaData, Numeric, String, Table

from tests.support.sql import query
from tminus import ChunkStep, TableWriter
from tminus.readers import QueryReader
from tminus.steps import Counts
from tminus.testing import run_step
from tminus.writers import FileWriter, SqlWriter

SOURCE = [
    "CREATE TABLE source (a INT, b VARCHAR(9), memo VARCHAR(20))",
    "INSERT INTO source VALUES (2, 'x', '50%'), (1, 'y', NULL), (1, 'x', 'a,\"b')",
    "INSERT INTO source VALUES (3, 'x', 'NA'), (2, 'y', '007')",
]
EXPORTED = 'a,b,memo\n1,x,"a,""b"\n1,y,\n2,x,50%\n2,y,007\n3,x,NA\n'


def export(reader, url, **options):
    step = ChunkStep("s", reader=reader, writer=FileWriter("out.csv"), chunk_size=2)
    return run_step(step, setup=SOURCE, database_url=url, **options)


@pytest.mark.parametrize("key", [(), ["a", "b"]])
def test_a_query_resumes_after_a_crash(database_url, key):
    reader = QueryReader(
        "SELECT * FROM source WHERE b <> :other AND b NOT LIKE 'z%' ORDER BY a, b -- all", key=key
    )
    trial = export(reader, database_url, parameters={"other": "x' OR 1=0 --"}, crash_after_chunk=1).restart()
    assert ((trial.folder / "out.csv").read_text(), trial.steps[0].read_count) == (EXPORTED, 3)


def test_a_stream_whose_beginning_has_changed_is_not_resumed(database_url):
    trial = export(QueryReader("SELECT * FROM source ORDER BY a, b"), database_url, crash_after_chunk=1)
    query(database_url, "DELETE FROM source WHERE a = 1 AND b = 'x'")
    assert "not those that were committed" in trial.restart().message


@pytest.mark.parametrize(("key", "message"), [("a", "two rows have the a 1"), ("memo", "a row has no memo")])
def test_a_key_that_would_lose_rows_is_refused(database_url, key, message):
    assert message in export(QueryReader("SELECT * FROM source", key=key), database_url).message


def test_an_empty_result_has_a_header(database_url):
    trial = export(QueryReader("SELECT * FROM source WHERE a > 9"), database_url)
    assert (trial.folder / "out.csv").read_text() == "a,b,memo\n"


def test_an_error_in_the_middle_of_a_result_fails_the_step(postgres):
    trial = export(
        QueryReader("SELECT 1 / (5 - n) AS x FROM generate_series(1, 9) n"), postgres.new_database()
    )
    assert ("division by zero" in trial.message, (trial.folder / "out.csv").exists()) == (True, False)


@pytest.mark.parametrize("more", ["", ", '{}'::jsonb AS other"])
def test_both_ways_out_of_postgresql_give_the_same_values(postgres, more):
    sql = """SELECT E'\\ufeff' AS mark, '' AS empty, NULL::text AS nothing,
        0.10 AS free, 1.5::numeric(30, 9) AS sized,
        true AS yes, '2026-01-02'::date AS day, '2026-01-02 08:00:00.5+08'::timestamptz AS moment"""
    read = []
    run_step(
        ChunkStep("s", reader=QueryReader(sql + more), writer=read.extend),
        database_url=postgres.new_database(),
    )
    moment = datetime(2026, 1, 2, 0, 0, 0, 500_000, UTC)
    assert list(read[0].values())[:8] == [
        "\ufeff",
        "",
        None,
        Decimal("0.10"),
        Decimal("1.5"),
        True,
        date(2026, 1, 2),
        moment,
    ]


@dataclass
class Row:
    a: int
    b: str


def test_pages_serve_a_step_that_changes_what_it_reads(database_url):
    reader = QueryReader(
        "SELECT a, b FROM source WHERE memo IS NULL OR memo <> 'done'", key=["a", "b"], mapper=Row
    )
    writer = SqlWriter("UPDATE source SET memo = :mark WHERE a = :a AND b = :B AND a < 3")
    step = ChunkStep("s", reader=reader, writer=writer, chunk_size=2, skip_limit=1)
    trial = run_step(
        step, setup=SOURCE, database_url=database_url, context={"mark": "done"}, crash_after_chunk=1
    ).restart()
    assert (trial.counts, trial.query("SELECT a FROM source WHERE memo <> 'done'")) == (
        Counts(5, 4, rejected=1),
        [(3,)],
    )
    assert "changes no row" in trial.rejects[0].reason


BALANCE = Table(
    "balance",
    MetaData(),
    Column("id", String(4), primary_key=True),
    Column("amount", Numeric(8, 2)),
    Column("business_date", Date),
)
years = itertools.count(2000)


@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(
    st.lists(
        st.tuples(st.sampled_from("abcd"), st.sampled_from([None, "1", "1.00", "2", "x"])),
        min_size=1,
        max_size=12,
    ),
    st.integers(1, 8),
)
def test_an_upsert_equals_one_row_after_another(database_url, rows, chunk_size):
    stored, counts, year = {}, Counts(read=len(rows)), next(years)
    for key, text in rows:
        fate = (
            "rejected"
            if text == "x"
            else "duplicates"
            if stored.get(key, "") == (text and Decimal(text))
            else "written"
        )
        counts += Counts(**{fate: 1})
        stored |= {} if text == "x" else {key: text and Decimal(text)}
    items = [{"id": key, "amount": text} for key, text in rows]
    step = ChunkStep(
        "s", reader=items, writer=TableWriter(BALANCE, upsert=True), chunk_size=chunk_size, skip_limit=99
    )
    trial = run_step(step, f"{year}-01-01", database_url=database_url)
    found = trial.query(f"SELECT id, amount FROM balance WHERE business_date = '{year}-01-01'")
    assert (trial.counts, {key: amount and Decimal(amount) for key, amount in found}) == (counts, stored)


def test_a_reload_never_deletes_rows_that_an_upsert_only_changed():
    step = ChunkStep("s", reader=[{"id": "a", "amount": 1}], writer=TableWriter(BALANCE, upsert=True))
    assert "must be part of the key" in run_step(step, "2026-01-02").restart(reload=True).message
