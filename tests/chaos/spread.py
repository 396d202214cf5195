"""Faults of workers and brokers. The table has no key, so only checkpoints prevent a doubled row."""

import signal
import tempfile
import time
from pathlib import Path

from tests.chaos.site import Broken
from tests.support.cluster import Cluster
from tests.support.office import lines
from tests.support.workspace import wait_until
from tminus.core.settings import Settings
from tminus.runners import broker as tasks

_FILES, _ROWS = 3, 40
_JOB = """
    import time
    plain = Table("pay", MetaData(), *(Column(column.name, column.type) for column in table.columns))
    step = load(TableWriter(plain), processor=lambda item: time.sleep(0.02) or gate() or item, chunk_size=4)
    pay = Job("pay", {})
"""


def _busy_worker(cluster, random):
    """One that has committed a chunk and is in the middle of another."""

    def holders():
        rows = cluster.office.query(
            "SELECT lock_file FROM tminus_owner JOIN tminus_checkpoint ON holder = token WHERE read_count > 0"
        )
        return [
            each for each in cluster.workers if any(lock.startswith(f"{each.folder}/") for (lock,) in rows)
        ]

    found = wait_until(holders)
    time.sleep(random.uniform(0, 0.3))
    return random.choice(found)


def message_comes_twice(cluster, random):
    cluster.office.ask("trigger")
    wait_until(lambda: cluster.office.run_states() != ["QUEUED"])
    for _ in range(4):
        tasks.send(Settings(broker_url=cluster.broker.url), tasks.RUN, "default", 1, 1)
        time.sleep(random.uniform(0, 0.2))


def worker_is_killed(cluster, random):
    cluster.office.ask("trigger")
    cluster.signal_machine(_busy_worker(cluster, random), signal.SIGKILL)


def worker_is_stopped(cluster, random):
    cluster.office.ask("trigger")
    worker = _busy_worker(cluster, random)
    worker.finish(worker.process.send("SIGTERM"))


def worker_freezes_and_wakes(cluster, random):
    cluster.office.ask("trigger")
    pids = cluster.signal_machine(worker := _busy_worker(cluster, random), signal.SIGSTOP)
    wait_until(lambda: not cluster.pids_of(worker))
    time.sleep(random.uniform(0, 1.5))
    cluster.signal_machine(worker, signal.SIGCONT, pids)


def broker_loses_its_queue(cluster, random):
    frozen = [(each, cluster.signal_machine(each, signal.SIGSTOP)) for each in cluster.workers]
    cluster.office.ask("trigger")
    wait_until(lambda: cluster.office.run_states() != ["QUEUED"] or not cluster.pids_of(cluster.workers[0]))
    time.sleep(0.2)
    cluster.broker.restart(crash=True)
    cluster.broker.take_all(tasks.queue_name("default"))
    for worker, pids in frozen:
        cluster.signal_machine(worker, signal.SIGCONT, pids)


FAULTS = {
    each.__name__: each
    for each in (
        message_comes_twice,
        worker_is_killed,
        worker_is_stopped,
        worker_freezes_and_wakes,
        broker_loses_its_queue,
    )
}


def run_case(nursery, url, broker, fault, is_partitioned, random):
    with (
        tempfile.TemporaryDirectory(prefix="tminus-chaos-") as folder,
        Cluster(nursery, Path(folder), url, broker, TMINUS_LEASE_SECONDS="2") as cluster,
    ):
        office, ids = cluster.office, range(_FILES * _ROWS)
        office.define(
            _JOB.format('PartitionedStep("all", step, by=ByFile(files))' if is_partitioned else "step")
        )
        for number in range(_FILES):
            office.deliver(lines(*ids[number::_FILES]), f"{number}.csv")
        office.serve()
        for _ in range(2):
            cluster.add_worker("--concurrency", "1")
        try:
            FAULTS[fault](cluster, random)
            wait_until(lambda: cluster.story() and office.run_states()[0] in ("COMPLETED", "FAILED"))
            found = office.ids(), office.query("SELECT state, read_count, written_count FROM tminus_days")
            assert found == (list(ids), [("COMPLETED", len(ids), len(ids))]), found
            assert office.run_states() == ["COMPLETED"]
        except AssertionError as error:
            raise Broken(f"{fault}: {error}\n{cluster.story()}") from None
