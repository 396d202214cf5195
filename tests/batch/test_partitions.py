"""Partitions, in real worker processes."""

import os
import signal

import pytest

from tests.support.office import NEXT_DAY, counts, lines
from tests.support.workspace import wait_until

BY_FILE = """
    import os, pathlib
    def note(item):
        if item["id"] == "4":
            pathlib.Path("worker").write_text(str(os.getpid()))
            gate()
        return item | {"memo": str(os.getpid())}
    pay = Job("pay", PartitionedStep("all", load(processor=note), by=ByFile(files), grid_size=2))
"""
IN_THREADS = """
    @handler("pay")
    def by_hand(run):
        run.launch(Job("pay", PartitionedStep("all", load(), by=ByFile(files))), {"date": run.business_date})
"""


def steps(office):
    return {step["name"]: step["status"] for step in office.ask("show")["steps"]}


def start_and_hold(office):
    """Until b.csv has committed a chunk, and a.csv is complete."""
    office.define(BY_FILE)
    office.deliver(lines(1), "a.csv")
    office.deliver(lines(2, 3, 4, 5, 6, 7), "b.csv")
    office.write("gate", "")
    child = office.start("run", "pay", "--date", "2026-01-02")
    wait_until((office.folder / "gate.reached").exists)
    wait_until(lambda: office.ids() == [1, 2, 3] and steps(office).get("all:a.csv") == "COMPLETED")
    return child, int((office.folder / "worker").read_text())


def test_a_restart_runs_only_the_partition_whose_process_died(each_office):
    child, worker = start_and_hold(office := each_office)
    os.kill(worker, signal.SIGKILL)
    assert "1 of 2 partitions failed; all:b.csv: its process ended" in office.finish(child, expect=1)
    (office.folder / "gate").unlink()
    assert counts(office.run()) == (7, 7, 0, 0)
    assert (office.ids(), steps(office)) == ([*range(1, 8)], {"all": "COMPLETED", "all:b.csv": "COMPLETED"})
    assert office.query("SELECT count(DISTINCT memo) FROM pay") == [(3,)]


def test_workers_end_with_their_parent_and_a_changed_file_is_noticed(office):
    child, worker = start_and_hold(office)
    child.send("SIGKILL").wait()
    status = office.folder.joinpath(f"/proc/{worker}/stat")
    wait_until(lambda: not status.exists() or ") Z" in status.read_text())
    (office.folder / "gate").unlink()
    office.deliver(lines(9), "a.csv")
    assert "a.csv has changed" in office.run(expect=1)["message"]
    assert (counts(office.reload()), office.ids()) == ((7, 7, 0, 0), [2, 3, 4, 5, 6, 7, 9])


def test_a_stop_reaches_the_workers(office):
    child, _worker = start_and_hold(office)
    stopping = office.start("stop", "1")
    wait_until(lambda: office.ask("show")["status"] == "STOPPING")
    office.finish(stopping)
    (office.folder / "gate").unlink()
    office.finish(child, expect=1)
    assert (office.ids(), steps(office)["all:b.csv"]) == ([1, 2, 3], "STOPPED")


def test_keys_and_the_skip_limit_span_partitions(each_office):
    (office := each_office).define(IN_THREADS)
    for number in range(4):
        office.deliver(lines(*range(30)) + f"x,{number}.00,\n", f"{number}.csv")
    assert "skip limit of 2" in office.run("-p", "skip_limit=2", expect=1)["message"]
    assert counts(office.run("-p", "skip_limit=3")) == (124, 31, 90, 3)


def test_reload_dry_run_mend_and_abandon_cover_all_partitions(office):
    office.define('pay = Job("pay", PartitionedStep("all", load(skip_limit=1), by=ByFile(files)))')
    office.deliver(lines(1, 2), "a.csv")
    office.deliver(lines(3) + "4,x,\n", "b.csv")
    assert counts(office.run("--dry-run")) == counts(office.run()) == (4, 3, 0, 1)
    export = office.write(
        "mended.csv", office.tminus("rejects", "1", "--export", "-").replace("4,x,", "4,4,")
    )
    office.tminus("rejects", "1", "--apply", export, "--reason", "typo")
    assert office.ids() == [1, 2, 3, 4]
    office.deliver(lines(1, 2), "b.csv")  # the content moves to another partition
    office.deliver(lines(5), "a.csv")
    assert (counts(office.reload()), office.ids()) == ((3, 3, 0, 0), [1, 2, 5])
    office.deliver(lines(6), "a.csv", NEXT_DAY)
    office.deliver("nonsense", "b.csv", NEXT_DAY)
    office.run(day=NEXT_DAY, expect=1)
    assert office.ask("abandon", "--remove-rows", day=NEXT_DAY)["rows_removed"] == 1


def test_key_ranges_cover_every_row(each_office):
    office = each_office
    office.query("CREATE TABLE source (id INT)")
    office.query("INSERT INTO source VALUES (-5), (0), (1), (2), (99), (100)")
    office.define("""
        reader = QueryReader("SELECT id, id AS amount, NULL AS memo FROM source "
                             "WHERE id BETWEEN :low AND :high")
        step = ChunkStep("copy", reader=reader, writer=TableWriter(table))
        pay = Job("pay", PartitionedStep("all", step, by=ByKeyRange("source", "id"), grid_size=2))
    """)
    office.run()
    assert (office.ids(), len(steps(office))) == ([-5, 0, 1, 2, 99, 100], 3)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("load()", "must name one of the reader's files"),
        ("ChunkStep('s', reader=[1], writer=len)", "would read every item"),
        ("ChunkStep('s', reader=QueryReader('SELECT 1'), writer=len)", "restrict the query with :n"),
        ("ChunkStep('s', reader=lambda step: [1], writer=FileWriter('x.csv'))", "a file of its own"),
        ("load(TableWriter(table, key=['memo']))", "only a unique index"),
    ],
)
def test_partitions_that_would_double_rows_are_refused(office, step, message):
    office.deliver(lines(1))
    office.define(
        f"pay = Job('pay', PartitionedStep('all', {step}, by=lambda: [{{'n': 1}}, {{'n': 2}}], grid_size=1))"
    )
    assert message in office.run(expect=2)["message"]
