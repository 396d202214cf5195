"""Values and rows that could change or vanish on their way between Python, files and tables."""

import json
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal

import pydantic
import pytest

from tests.batch.payments import Model, Plain, stored, table
from tests.support.office import DAY
from tests.support.steps import job_of
from tminus import ChunkStep, Delimited, MultiFileReader, TableWriter
from tminus.layouts import JsonLines, Parquet
from tminus.readers import ItemReader, QueryReader
from tminus.steps import ByKeyRange, Counts, PartitionedStep, Split
from tminus.testing import run_job, run_step
from tminus.writers import FileWriter, RoutingWriter, SqlWriter


def load(reader, writer=None, files=(), **options):
    step = ChunkStep("s", reader=reader, writer=writer or TableWriter(table()), **options)
    return run_step(step, DAY, files=dict(files))


def test_a_long_decimal_is_a_reject():
    amounts = [Decimal(2**128), Decimal("0." + "3" * 60), Decimal("1E+40"), Decimal("1E+2")]
    trial = load([{"id": n, "amount": amount} for n, amount in enumerate(amounts)], skip_limit=3)
    assert (stored(trial), trial.counts.rejected) == ({"3": 100}, 3)


def test_a_long_decimal_is_whole_in_parquet():
    from pyarrow import parquet

    items = [{"n": Decimal(2**128)}, {"n": Decimal("0.01")}]
    trial = load(items, FileWriter("out", Parquet()))
    assert parquet.read_table(trial.folder / "out").to_pylist() == items


@pytest.mark.parametrize("model", [Plain, Model])
def test_a_float_does_not_become_a_decimal_through_a_model(model):
    assert "inexact" in load(ItemReader([{"id": "1", "amount": 0.1}], mapper=model)).message


def test_times_with_and_without_a_zone_share_no_column():
    items = [{"at": datetime(2026, 1, 2)}, {"at": datetime(2026, 1, 2, tzinfo=UTC)}]
    assert "have a zone" in load(items, FileWriter("out", Parquet())).message


def test_a_misspelled_name_in_one_item_stores_no_null():
    assert "lacks amount" in load([{"id": "1", "amount": 1}, {"id": "2", "amont": 2}]).message


def test_a_computed_field_is_written():
    class Gross(pydantic.BaseModel):
        net: Decimal

        @pydantic.computed_field
        def gross(self) -> Decimal:
            return self.net * 2

    trial = load([Gross(net=Decimal("1E+3"))], FileWriter("out", JsonLines()))
    assert json.loads((trial.folder / "out").read_text()) == {"net": "1000", "gross": "2000"}


def test_a_json_line_with_a_repeated_or_misspelled_key_is_a_reject():
    lines = [f'{{"id": {n}, "amount": 1}}' for n in range(200)]
    lines += ['{"id": "a", "amount": 1, "amount": 2}', '{"id": "b", "amont": 1}', '{"id": "c"}']
    trial = load(MultiFileReader("a", JsonLines()), files={"a": "\n".join(lines)}, skip_limit=9)
    assert [reject.reason[:18] for reject in trial.rejects] == ["names amount twice", "lacks amount, but "]


@pytest.mark.parametrize(
    ("rest", "rejected"),
    [
        ("Total,,EUR,3.00", [4]),
        ("Total EUR,2 items,,3.00", [4]),
        ("Total,2,EUR,3.00\nTotal,0,USD,0.00\nEnd of report,,,", [4, 5]),
        ("Subtotal,,,3.00\n3,x,EUR,1.00", [4]),
        ("Total,Paris,EUR,3.00", []),
        ("Total Energies,,EUR,3.00", []),
    ],
)
def test_totals_are_told_from_rows(rest, rejected):
    text = f"id,shop,currency,amount\n1,a,EUR,1.00\n2,b,EUR,2.00\n{rest}\n"
    trial = run_step(ChunkStep("s", reader=MultiFileReader("a"), writer=len, skip_limit=9), files={"a": text})
    assert [reject.line for reject in trial.rejects] == rejected


@pytest.mark.parametrize("label", ["Total", "TOTAL:", "合计"])
def test_a_last_row_of_totals_is_a_reject(label):
    trial = load(MultiFileReader("a"), files={"a": f"id,amount\nSum,1\n2,2\n{label},3.00\n\n"}, skip_limit=1)
    assert (stored(trial), "row of totals" in trial.rejects[0].reason) == ({"Sum": 1, "2": 2}, True)


def test_each_line_of_a_file_without_a_header_may_end_in_a_separator():
    trial = load(MultiFileReader("a", Delimited(columns=["id", "amount"])), files={"a": "1;2;\n3;4;\n"})
    assert stored(trial) == {"1": 2, "3": 4}


def test_a_workbook_is_not_read_as_text():
    assert "Xlsx()" in load(MultiFileReader("a", Delimited()), files={"a": b"PK\x03\x04"}).message


def test_numbers_in_json_stay_exact_numbers(database_url):
    document = '{"rate": 0.1234567890123456789}'
    if not database_url.startswith("postgresql"):
        document = '{"rate": 0.5}'  # MySQL itself keeps a double
    kind = "JSON_TEXT" if database_url.startswith("sqlite") else "JSON"
    setup = [f"CREATE TABLE {name} (doc {kind})" for name in "ab"] + [f"INSERT INTO a VALUES ('{document}')"]
    step = ChunkStep("s", reader=QueryReader("SELECT * FROM a"), processor=dict, writer=TableWriter("b"))
    [(copy,)] = run_step(step, setup=setup, database_url=database_url).query("SELECT * FROM b")
    copy = json.loads(copy, parse_float=Decimal) if isinstance(copy, str) else copy
    assert copy == json.loads(document, parse_float=Decimal)


def test_an_item_that_changes_two_rows_hides_none_that_changes_none(database_url):
    writer = SqlWriter("UPDATE t SET n = n + 1 WHERE k = :k")
    setup = ["CREATE TABLE t (k INT, n INT)", "INSERT INTO t VALUES (1, 0), (1, 0)"]
    step = ChunkStep("s", reader=[{"k": 1}, {"k": 2}], writer=writer, skip_limit=1)
    trial = run_step(step, setup=setup, database_url=database_url)
    assert (trial.counts, trial.query("SELECT n FROM t")) == (Counts(2, 1, rejected=1), [(1,), (1,)])


def test_an_upsert_sees_a_small_change_in_single_precision(database_url):
    setup = ["CREATE TABLE t (k INT PRIMARY KEY, rate FLOAT4)", "INSERT INTO t VALUES (1, 1000000)"]
    writer = TableWriter("t", upsert=True, floats=["rate"])
    step = ChunkStep("s", reader=[{"k": 1, "rate": 1000001.0}], writer=writer)
    trial = run_step(step, setup=setup, database_url=database_url)
    assert trial.query("SELECT k FROM t WHERE rate > 1000000") == [(1,)]


def test_pages_refuse_a_key_that_does_not_compare_as_it_sorts(database_url):
    kind, problem = (
        ("ENUM('z', 'a')", "ENUM") if database_url.startswith(("mysql", "maria")) else ("REAL", "float")
    )
    setup = [f"CREATE TABLE t (k {kind})", "INSERT INTO t VALUES (1), (2)"]
    step = ChunkStep("s", reader=QueryReader("SELECT * FROM t", key="k"), writer=len, chunk_size=1)
    assert problem in run_step(step, setup=setup, database_url=database_url).message


def test_ranges_refuse_a_fraction_between_whole_keys():
    step = PartitionedStep("all", ChunkStep("s", reader=lambda step: [], writer=len), by=ByKeyRange("t", "k"))
    setup = ["CREATE TABLE t (k INT)", "INSERT INTO t VALUES (1), (2.5), (4)"]
    assert "holds 2.5" in run_step(step, setup=setup).message


def test_routes_to_one_table_keep_the_order_of_the_items():
    items, t = [{"id": "1", "amount": 2}, {"id": "1", "amount": 1}], table()

    def routed(**second):
        writers = {1: TableWriter(t, upsert=True), 2: TableWriter(t, **second)}
        return load(items, RoutingWriter(lambda item: item["amount"], writers))

    assert stored(routed(upsert=True)) == {"1": 1}
    assert "different writers" in routed().message


def test_callables_that_compare_equal_keep_their_own_routes():
    @dataclass
    class Collector:
        items: list = field(default_factory=list)

        def __call__(self, items):
            self.items += items

    one, two = Collector(), Collector()
    load([1, 2], RoutingWriter(int, {1: one, 2: two}))
    assert (one.items, two.items) == ([1], [2])


def export(name, writer):
    return ChunkStep(name, reader=lambda step: [1], writer=writer)


@pytest.mark.parametrize(
    "node",
    [
        export("s", RoutingWriter(int, {1: FileWriter("out"), 2: FileWriter("./out")})),
        Split("split", export("a", FileWriter("out")), export("b", FileWriter("out"))),
        PartitionedStep(
            "all", export("s", FileWriter("{k}")), by=lambda: [{"k": "x", "n": n} for n in (1, 2)]
        ),
    ],
)
def test_two_writers_cannot_share_a_file(node):
    assert "one would replace the other" in run_job(job_of(node)).message


@pytest.mark.parametrize("layout", [JsonLines(), Parquet()])
def test_a_reload_removes_the_file_of_a_partition_that_is_gone(layout):
    names = {"a": {}, "b": {}}
    step = ChunkStep("s", reader=lambda step: [{"n": 1}], writer=FileWriter("out/{partition}", layout))
    trial = run_step(PartitionedStep("all", step, by=lambda: names))
    del names["b"]
    assert trial.restart(reload=True).status == "COMPLETED"
    assert [path.name for path in (trial.folder / "out").iterdir()] == ["a"]
