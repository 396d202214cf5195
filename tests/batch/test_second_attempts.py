"""Work that is tried again, halved or restarted starts from what was there before."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pydantic
import pytest

from tests.batch.payments import stored, table
from tests.support.office import DAY
from tests.support.steps import failing_on, job_of
from tminus import ChunkStep, TableWriter
from tminus.errors import BadItem
from tminus.layouts import FixedWidth
from tminus.readers import ItemReader
from tminus.steps import Counts, Retry
from tminus.testing import run_job, run_step
from tminus.writers import FileWriter, RoutingWriter

AT_ONCE = Retry(ConnectionError, wait=0)


class Model(pydantic.BaseModel):
    n: int


@dataclass
class Plain:
    n: int


def stop_at_2(item):
    return item if item != 2 else next(iter(()))


@pytest.mark.parametrize(
    "parts",
    [
        {"processor": stop_at_2, "writer": FileWriter("out.csv")},
        {"writer": RoutingWriter(stop_at_2, {1: len, 3: len})},
        {"reader": ItemReader([1, 2, 3], mapper=stop_at_2), "writer": len},
    ],
)
def test_stop_iteration_is_not_the_end_of_the_input(parts):
    assert run_step(ChunkStep("s", **{"reader": [1, 2, 3]} | parts, chunk_size=1)).status == "FAILED"


@pytest.mark.parametrize("role", ["mapper", "processor"])
def test_a_retry_gets_the_item_as_it_was(role):
    attempts, written = [], []

    def add_fee(item):
        item["fees"].append(1)
        attempts.append(item)
        if len(attempts) < 3:
            raise ConnectionError
        return item

    reader = ItemReader([{"fees": []}], mapper=add_fee if role == "mapper" else None)
    processor = add_fee if role == "processor" else None
    run_step(ChunkStep("s", reader=reader, processor=processor, writer=written.extend, retry=AT_ONCE))
    assert written == [{"fees": [1]}]


@pytest.mark.parametrize("kind", [Plain, Model])
def test_each_half_gets_the_items_as_they_were(kind):
    written = []

    def write(items):
        for item in items:
            item.n *= 100
        if any(item.n == 200 for item in items):
            raise BadItem("is unlucky")
        written.extend(item.n for item in items)

    run_step(ChunkStep("s", reader=[kind(n=n) for n in (1, 2, 3)], writer=write, skip_limit=1))
    assert written == [100, 300]


def test_a_source_may_fill_one_dict_again():
    def rows():
        row = {"amount": 1}
        for row["id"] in "123":
            yield row

    assert run_step(ChunkStep("s", reader=rows, writer=TableWriter(table())), DAY).counts == Counts(3, 3)


def test_only_attempts_that_succeed_count_in_the_context():
    attempts = Counter()

    def by_item(item, step):
        step.job.context.setdefault("sums", {"items": 0})["items"] += item["n"]
        attempts[item["n"]] += 1
        if item["n"] == 10 and attempts[10] == 1:
            raise ConnectionError
        return failing_on({"n": 100}, error=BadItem)(item)

    def by_batch(batch: pa.RecordBatch, step):
        numbers = batch["n"].to_pylist()
        step.job.context["batches"] = step.job.context.get("batches", 0) + sum(numbers)
        failing_on(True, error=BadItem)(1000 in numbers)
        return batch

    def by_writer(items, step):
        step.job.context["written"] = step.job.context.get("written", 0) + sum(item["n"] for item in items)

    step = ChunkStep(
        "s",
        reader=[{"n": 10**power} for power in range(5)],
        processor=[by_item, by_batch],
        writer=[by_writer, FileWriter("out.txt", FixedWidth({"n": 4}))],
        retry=AT_ONCE,
        skip_limit=3,
    )
    assert run_step(step).context == {"sums": {"items": 11011}, "batches": 10011, "written": 11}


@pytest.mark.parametrize("make", [int, lambda n: Model(n=n), lambda n: {n: "key"}, range])
def test_a_restart_notices_other_items_of_any_kind(make):
    items = list(map(make, (1, 2, 3)))
    trial = run_step(ChunkStep("s", reader=items, writer=len, chunk_size=2), crash_after_chunk=1)
    items.reverse()
    assert "not those that were committed" in trial.restart().message
    items.reverse()
    assert trial.restart().counts == Counts(3, 3)


def test_a_restart_with_a_lower_skip_limit_writes_the_rest():
    written = []
    step = ChunkStep(
        "s", reader=[1, 2], processor=failing_on(1, error=BadItem), writer=written.extend, chunk_size=1
    )
    trial = run_job(job_of(step), parameters={"skip_limit": 1}, crash_after_chunk=1).restart(
        {"skip_limit": 0}
    )
    assert (trial.counts, written) == (Counts(2, 1, rejected=1), [2])


@pytest.mark.parametrize("chunk_size", [1, 9])
def test_a_row_is_not_refused_for_one_that_another_writer_refuses(chunk_size):
    writers = [TableWriter(table()), FileWriter("out.txt", FixedWidth({"id": 1, "amount": 2}))]
    items = [{"id": "1", "amount": 100}, {"id": "1", "amount": 1}, {"id": "1", "amount": 2}]
    trial = run_step(ChunkStep("s", reader=items, writer=writers, skip_limit=2, chunk_size=chunk_size), DAY)
    assert (stored(trial), [reject.line for reject in trial.rejects]) == ({"1": Decimal(1)}, [1, 3])


def test_a_routed_function_gets_only_what_the_table_takes():
    sent = []
    writers = [RoutingWriter(bool, {True: sent.extend}), TableWriter(table())]
    items = [{"id": "1", "amount": 1}, {"id": "too long", "amount": 2}]
    run_step(ChunkStep("s", reader=items, writer=writers, skip_limit=1), DAY)
    assert sent == items[:1]
