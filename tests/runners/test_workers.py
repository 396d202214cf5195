"""Real workers behind a real broker. Their faults are in tests/chaos."""

import time

import pytest

from tests.support.cluster import Cluster
from tests.support.office import DAY, NEXT_DAY, lines
from tests.support.workspace import wait_until


@pytest.fixture
def cluster(nursery, tmp_path, postgres, broker):
    with Cluster(nursery, tmp_path, postgres.new_database(), broker, TMINUS_LEASE_SECONDS="2") as cluster:
        yield cluster
        print(cluster.story())


def test_two_workers_share_the_partitions_and_each_fetches_what_it_needs(cluster):
    (office := cluster.office).define("""
        def hold(item):
            note(item["id"])
            gate()
            return item
        pay = Job("pay", PartitionedStep("all", load(processor=hold), by=ByFile(files)))
    """)
    for number in range(2):
        office.deliver(lines(number), f"{number}.csv")
    office.serve()
    workers = [cluster.add_worker("--concurrency", "1") for _ in range(2)]
    gates = [worker.write("gate", "") for worker in workers]
    office.ask("trigger")
    wait_until(lambda: all(worker.notes() for worker in workers))
    for gate in gates:
        gate.unlink()
    wait_until(lambda: office.run_states() == ["COMPLETED"])
    assert office.ids() == [0, 1]
    kept = [len(list(each.folder.glob(".tminus/files/**/*.csv"))) for each in (office, *workers)]
    assert (kept[0], sorted(kept[1:])) == (0, [1, 2])
    assert office.tminus("logs", "pay", "--date", DAY).count("fetched") == 3
    assert office.query("SELECT * FROM tminus_share") == []

    for number, worker in enumerate(workers):
        office.deliver(lines(number + 2), f"{number}.csv", day=NEXT_DAY)
        worker.write("gate", "")
    office.ask("trigger", day=NEXT_DAY)
    wait_until(lambda: all(len(worker.notes()) == 2 for worker in workers))
    office.ask("kill", day=NEXT_DAY)
    wait_until(lambda: all(len(cluster.pids_of(worker)) == 1 for worker in workers))


@pytest.mark.parametrize("broker", ["redis"], indirect=True)
def test_a_handler_waits_for_its_queue_and_other_code_is_reported(cluster):
    (office := cluster.office).define_handler("queue='inside'", "note('bank')", name="bank")
    office.define_handler("shards=3", "note(run.shard_index, run.shard_total)", name="shards")
    office.serve()
    outside = cluster.add_worker()
    for name in ("bank", "shards"):
        office.tminus("trigger", name, "--date", DAY)
    wait_until(lambda: office.run_states() == ["QUEUED", *["COMPLETED"] * 3])
    assert sorted(outside.notes()) == ["0 3", "1 3", "2 3"]
    assert "the queue 'inside' has no worker" in office.tminus("status")
    wait_until(lambda: office.query("SELECT title FROM tminus_alert") == [("a queue has no worker",)])

    inside = cluster.add_worker("--queue", "inside")
    wait_until(lambda: inside.notes() == ["bank"])
    assert (cluster.status()["problems"], len(cluster.status()["workers"])) == ([], 2)
    inside.write("jobs/extra.py", "")
    wait_until(lambda: any("has other plugins" in problem for problem in cluster.status()["problems"]))


@pytest.mark.parametrize("broker", ["rabbitmq"], indirect=True)
def test_stop_kill_and_timeout_reach_a_worker(cluster):
    (office := cluster.office).define("pay = Job('pay', load(processor=lambda item: gate() or item))")
    office.define_handler("timeout=1", "gate()", name="slow")
    office.deliver(lines(*range(40)))
    office.serve()
    worker = cluster.add_worker()
    gate, reached = worker.write("gate", ""), worker.folder / "gate.reached"
    office.ask("trigger")
    wait_until(reached.exists)
    office.ask("kill")
    office.tminus("trigger", "slow", "--date", DAY)
    wait_until(lambda: office.run_states() == ["KILLED", "FAILED"])
    wait_until(lambda: len(cluster.pids_of(worker)) == 1)

    reached.unlink()
    office.ask("trigger")
    wait_until(reached.exists)
    stopping = office.start("stop", "pay", "--date", DAY)
    wait_until(lambda: office.query("SELECT 1 FROM BATCH_JOB_EXECUTION WHERE status = 'STOPPING'"))
    time.sleep(0.3)  # an execution looks for a stop only so often
    gate.unlink()
    office.finish(stopping)
    wait_until(lambda: office.run_states()[-1] == "STOPPED")


def test_a_worker_needs_a_broker(office):
    office.tminus("worker", expect=2)
    assert "set broker_url" in office.stderr
