"""Processors, function writers, iterables, and what becomes of their errors."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.batch.payments import Model, Plain, stored, table
from tests.support.office import DAY
from tests.support.steps import failing_on
from tminus import ChunkStep, MultiFileReader, TableWriter
from tminus.errors import BadItem
from tminus.readers import ItemReader
from tminus.steps import Counts, Listener, PerBatch, Retry
from tminus.testing import run_step
from tminus.writers import FileWriter, RoutingWriter, SqlWriter

FILES = {"a.csv": "ID;Amount\n007;1,50\n2;2,00\n3;-3,00\n"}


def process(processor, files=FILES, **options):
    step = ChunkStep(
        "s", reader=MultiFileReader("a.csv"), processor=processor, writer=TableWriter(table()), skip_limit=9
    )
    return run_step(step, DAY, files=files, **options)


def by_dict(item):
    return item | {"amount": item["amount"] * 2} if item["amount"] > 0 else None


def by_dataclass(item: Plain):
    return Plain(item.id, item.amount * 2) if item.amount > 0 else None


def by_model(item: Model):
    return Model(id=item.id, amount=item.amount * 2) if item.amount > 0 else None


def by_batch(batch: pa.RecordBatch):
    batch = batch.filter(pc.greater(batch["amount"], 0))
    return batch.set_column(1, "amount", pc.add(batch["amount"], batch["amount"]))


@pytest.mark.parametrize(
    "processor", [by_dict, by_dataclass, by_model, by_batch, [dict, PerBatch(lambda b: b), by_dataclass]]
)
def test_each_kind_of_processor_changes_and_filters(processor):
    trial = process(processor)
    assert (trial.counts, stored(trial)) == (Counts(3, 2, filtered=1), {"007": 3, "2": 4})


def test_what_a_processor_makes_is_checked_like_a_file(database_url):
    trial = process(lambda item: item | {"amount": item["amount"] / 4}, database_url=database_url)
    assert stored(trial) == {"2": Decimal("0.5"), "3": Decimal("-0.75")}
    [reject] = trial.rejects
    assert (reject.line, reject.raw, "never rounded" in reject.reason) == (2, "007;1,50", True)


def test_a_float_never_reaches_a_decimal_column():
    trial = process(lambda item: item | {"amount": 0.1})
    assert (trial.counts.written, "inexact" in trial.message) == (0, True)


def test_an_item_that_a_model_refuses_is_a_reject():
    trial = process(by_model, {"a.csv": "id,amount\n1,-500\n2,1\n"})
    assert (stored(trial), [reject.line for reject in trial.rejects]) == ({"2": 2}, [2])


def test_the_bad_row_of_a_batch_is_found():
    def check(batch: pa.RecordBatch):
        if "2" in batch["id"].to_pylist():
            raise BadItem("is unlucky")
        return batch

    trial = process(check)
    assert (list(stored(trial)), list(map(str, trial.rejects))) == (["007", "3"], ["a.csv:3: is unlucky"])


@pytest.mark.parametrize("error", [ConnectionError, TypeError, AttributeError, KeyError])
@pytest.mark.parametrize("role", ["processor", "writer"])
def test_an_outage_or_a_bug_is_never_a_bad_row(error, role):
    def broken(_):
        raise error

    trial = run_step(
        ChunkStep("s", reader=[1], **{"writer": len, role: broken}, skip=[Exception], skip_limit=9)
    )
    assert (trial.status, trial.rejects) == ("FAILED", [])


def test_a_users_own_policies():
    attempts, retried = [], []

    def flaky(item):
        attempts.append(item)
        raise ValueError(item)

    step = ChunkStep(
        "s",
        reader=["skip", "fail"],
        processor=flaky,
        writer=len,
        chunk_size=1,
        skip_limit=9,
        skip=lambda error: str(error) == "skip",
        retry=lambda error, attempt: 0 if attempt < 2 else None,
        listeners=[Listener(on_retry=lambda step, error, attempt: retried.append(attempt))],
    )
    trial = run_step(step)
    assert (trial.status, trial.counts.rejected, attempts, retried) == (
        "FAILED",
        1,
        ["skip"] * 2 + ["fail"] * 2,
        [1, 1],
    )


def test_waits_grow_up_to_their_limit():
    retry = Retry(OSError, attempts=5, wait=1, backoff=3, longest_wait=10)
    assert [retry(TimeoutError(), attempt) for attempt in range(1, 6)] == [1, 3, 9, 10, None]
    assert retry(ValueError(), 1) is None


def test_the_skip_limit_counts_over_the_instance():
    step = ChunkStep(
        "s",
        reader=[1, 2, 3],
        processor=failing_on(1, 3, error=BadItem),
        writer=len,
        chunk_size=1,
        skip_limit=1,
    )
    assert "skip limit of 1" in run_step(step, crash_after_chunk=1).restart().message


def test_an_item_that_one_of_several_writers_refuses_goes_to_none(database_url):
    items = [{"id": "1", "amount": 1}, {"id": "too long", "amount": 2}, {"id": "3", "amount": 3}]
    step = ChunkStep("s", reader=items, writer=[FileWriter("out.csv"), TableWriter(table())], skip_limit=1)
    trial = run_step(step, DAY, database_url=database_url)
    assert (trial.counts, list(stored(trial))) == (Counts(3, 2, rejected=1), ["1", "3"])
    assert (trial.folder / "out.csv").read_text() == "id,amount\n1,1\n3,3\n"


def test_routing_by_item():
    writers = {1: TableWriter(table("plus")), -1: TableWriter(table("minus"))}
    writer = RoutingWriter(
        lambda item: 0 if item["id"] == "2" else item["amount"] / abs(item["amount"]), writers
    )
    trial = run_step(
        ChunkStep("s", reader=MultiFileReader("a.csv"), writer=writer, skip_limit=1), DAY, files=FILES
    )
    assert (list(stored(trial, "plus")), list(stored(trial, "minus")), trial.rejects[0].line) == (
        ["007"],
        ["3"],
        3,
    )
    trial.add_files({"a.csv": "id,amount\n3,3\n"}).restart(reload=True)
    assert (stored(trial, "plus"), stored(trial, "minus"), trial.rejects) == ({"3": 3}, {}, [])


@settings(max_examples=25)
@given(st.lists(st.sampled_from("....rpfw"), max_size=12), st.integers(1, 5), st.integers(1, 4))
def test_every_item_is_accounted_for_whatever_the_crash(fates, chunk_size, crash):
    def bad(fate):
        return failing_on(*(n for n, each in enumerate(fates) if each == fate), error=BadItem)

    step = ChunkStep(
        "s",
        reader=ItemReader(range(len(fates)), mapper=bad("r")),
        processor=[bad("p"), lambda n: None if fates[n] == "f" else {"n": -1 if fates[n] == "w" else n}],
        writer=SqlWriter("INSERT INTO t VALUES (:n)"),
        chunk_size=chunk_size,
        skip_limit=99,
    )
    trial = run_step(step, setup=["CREATE TABLE t (n INT CHECK (n >= 0))"], crash_after_chunk=crash).restart()
    rejected = [n + 1 for n, fate in enumerate(fates) if fate in "rpw"]
    assert trial.query("SELECT n FROM t") == [(n,) for n, fate in enumerate(fates) if fate == "."]
    assert trial.counts == Counts(len(fates), fates.count("."), 0, fates.count("f"), len(rejected))
    assert [reject.line for reject in trial.rejects] == rejected


def test_an_annotation_may_name_what_only_a_type_checker_imports():
    def double(item: Plain, step: OnlyForTypeCheckers):  # noqa: F821
        return Plain(item.id, item.amount * 2)

    def unknown(item: OnlyForTypeCheckers):  # noqa: F821
        return item

    assert stored(process(double)) == {"007": 3, "2": 4, "3": -6}
    assert "must be known when it runs" in process(unknown).message
