"""Owners that die, freeze, race or are told to stop."""

import json
import signal
import time

import pytest

from tests.support.office import DAY, NEXT_DAY, counts, lines
from tests.support.sql import query
from tests.support.workspace import wait_until

SERVERS = ["postgresql", "mariadb", "mysql"]
ROWS = list(range(1, 11))
GATED = """
    class Gate:
        def before_step(self, step):
            gate(str(step.job.parameters["date"]))
    pay = Job("pay", load(listeners=[Gate()]))
"""


def start_gated(office):
    office.define(GATED)
    office.deliver(lines(*ROWS))
    gate = office.write(DAY, "")
    child = office.start("run", "pay", "--date", DAY)
    wait_until((office.folder / f"{DAY}.reached").exists)
    return child, gate


def start_frozen(office, rows=3000):
    """It stands just before a chunk's commit, with its locks."""
    office.deliver(lines(*range(rows)))
    trap = {"action": "SIGSTOP", "commit": 30}
    child = office.start("run", "pay", "--date", DAY, "-p", "chunk_size=50", trap=trap).wait(or_pause=True)
    assert child.paused
    return child


def test_a_dead_owner_is_noticed_at_once_and_its_work_resumed(each_office):
    start_frozen(each_office).send("SIGKILL").wait()
    assert counts(each_office.run("-p", "chunk_size=700")) == (3000, 3000, 0, 0)
    report = each_office.ask("show")
    assert [attempt["status"] for attempt in report["history"]] == ["FAILED", "COMPLETED"]
    assert "died" in report["history"][0]["message"]
    assert 0 < report["steps"][0]["read_count"] < 3000


@pytest.mark.parametrize("database_kind", SERVERS)
def test_a_frozen_owner_is_replaced_and_cannot_commit(each_office):
    each_office.settings["TMINUS_LEASE_SECONDS"] = "3"
    frozen = start_frozen(each_office)
    time.sleep(3)
    assert counts(each_office.run("-p", "chunk_size=700")) == (3000, 3000, 0, 0)
    each_office.finish(frozen.send("SIGCONT"), expect=1)
    assert "lost its lease" in each_office.stderr
    assert each_office.query("SELECT state, read_count FROM tminus_days") == [("COMPLETED", 3000)]


def test_a_slow_owner_keeps_its_lease_while_other_dates_run(each_office):
    each_office.settings["TMINUS_LEASE_SECONDS"] = "2"
    child, gate = start_gated(each_office)
    time.sleep(2.5)
    assert "already running" in each_office.run(expect=3)["message"]
    each_office.deliver(lines(1), day=NEXT_DAY)
    each_office.run(day=NEXT_DAY)
    gate.unlink()
    each_office.finish(child)
    assert each_office.ids() == ROWS


def test_of_racing_launches_on_a_new_database_one_runs(each_office):
    each_office.deliver(lines(*ROWS))
    children = [each_office.start("run", "pay", "--date", DAY) for _ in range(5)]
    assert sorted(child.wait().status for child in children) == [0, 3, 3, 3, 3]
    assert each_office.ids() == ROWS


def test_force_ends_a_frozen_owner(each_office):
    frozen = start_frozen(each_office)
    assert each_office.ask("stop", "--force")["status"] == "STOPPED"
    assert frozen.wait().status == -signal.SIGKILL
    assert each_office.ask("restart")["written"] == 3000


@pytest.mark.parametrize("how", ["stop", "SIGINT", "SIGTERM"])
def test_a_stop_ends_at_a_chunk_boundary(each_office, how):
    child, gate = start_gated(each_office)
    if how == "stop":
        stopping = each_office.start("stop", "1")
        wait_until(lambda: each_office.query("SELECT status FROM BATCH_JOB_EXECUTION") == [("STOPPING",)])
    else:
        child.send(how)
        time.sleep(0.2)
    gate.unlink()
    assert "STOPPED" in each_office.finish(child, expect=1)
    if how == "stop":
        assert "STOPPED" in each_office.finish(stopping)
    assert counts(json.loads(each_office.tminus("restart", "1", "--json"))) == (10, 10, 0, 0)


@pytest.mark.parametrize("database_kind", SERVERS)
def test_a_user_who_may_not_create_tables_loads_a_second_database(office, database_server, database_url):
    query(database_url, "CREATE TABLE t (business_date DATE, id VARCHAR(8), amount DECIMAL(10, 2))")
    url = database_server.new_user(database_url, "SELECT, INSERT, DELETE ON t")
    office.settings["TMINUS_DATABASES__BOOKS__URL"] = url
    office.define("pay = Job('pay', load(TableWriter('t', database='books'), skip_limit=1))")
    office.deliver(lines(*ROWS) + "11,x,\n")
    assert "tminus schema --database books" in office.run(expect=2)["message"]
    for statement in office.tminus("schema", "--database", "books").split(";\n")[:-1]:
        database_server.execute(statement, database_url)
    assert counts(office.run()) == (11, 10, 0, 1)
    assert counts(office.reload()) == (11, 10, 0, 1)
    assert [reject["line"] for reject in office.ask("rejects")] == [12]
    assert query(url, "SELECT count(*) FROM t") == [(10,)]
    assert office.query("SELECT written_count FROM tminus_days") == [(10,)]
