"""The service with real processes: waits, timeouts, kills, edits, and two of it."""

import os
import random
import time
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.office import DAY, LAUNCHES, lines
from tests.support.workspace import wait_until

SPAWNS_AND_HANGS = """
        import subprocess, os
        note(os.getpid(), subprocess.Popen(["sleep", "600"]).pid)
        gate()
"""


def is_alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


def ends_as(office, *states):
    wait_until(lambda: office.run_states() == list(states))


def test_late_files_are_polled_for_and_leave_one_wait_in_the_history(each_office):
    office = each_office
    office.define_handler("poll=0.1")
    service = office.serve()
    assert office.ask("trigger")["status"] == "QUEUED"
    wait_until(lambda: office.query("SELECT id FROM tminus_run WHERE waits >= 3"))
    office.deliver(lines(1, 2, 3))
    ends_as(office, "COMPLETED")
    office.finish(service.send("SIGTERM"))
    assert office.ids() == [1, 2, 3]
    assert [each["exit_code"] for each in office.ask("show")["history"]] == ["COMPLETED"]


@pytest.mark.parametrize("database_kind", ["sqlite", "postgresql"])
def test_a_timeout_ends_the_process_and_all_that_it_started(each_office):
    office = each_office
    office.define_handler("timeout=1, retries=1, retry_delay=0.1", SPAWNS_AND_HANGS)
    office.write("gate", "")
    office.serve()
    office.ask("trigger")
    ends_as(office, "FAILED")
    assert office.query("SELECT attempts, message FROM tminus_run") == [(2, "timed out after 1 s")]
    wait_until(lambda: not any(is_alive(pid) for line in office.notes() for pid in line.split()))


def test_a_kill_is_final(each_office):
    office = each_office
    office.define_handler("retries=5", SPAWNS_AND_HANGS)
    office.write("gate", "")
    office.serve()
    office.ask("trigger")
    wait_until((office.folder / "gate.reached").exists)
    assert office.ask("kill", "--reason", "stuck")["status"] == "KILLED"
    wait_until(lambda: not any(map(is_alive, office.notes()[0].split())))
    office.tminus("kill", "pay", "--date", DAY, expect=3)
    assert office.run_states() == ["KILLED"]


def test_a_timeout_ends_a_run_that_holds_sqlites_write_lock(office):
    office.define("""
        def hang(step):
            step.execute("CREATE TABLE t (id TEXT)")
            gate()
        pay = Job("pay", Tasklet("hang", hang))
    """)
    office.define_handler("timeout=2")
    office.write("gate", "")
    office.serve()
    office.ask("trigger")
    ends_as(office, "FAILED")


def test_a_later_run_covers_an_earlier(office):
    office.define_handler("block='cover'", "gate()")
    gate = office.write("gate", "")
    office.serve()
    office.ask("trigger")
    wait_until((office.folder / "gate.reached").exists)
    office.ask("trigger")
    ends_as(office, "KILLED", "RUNNING")
    gate.unlink()
    ends_as(office, "KILLED", "COMPLETED")


def test_a_retry_resumes_the_job(office):
    office.define("""
        import os
        def once(item):
            if item["id"] == "3" and not os.path.exists("notes"):
                note("failed")
                raise ConnectionError("for a moment")
            return item
        pay = Job("pay", load(processor=once))
    """)
    office.define_handler("retries=1, retry_delay=0.1")
    office.deliver(lines(1, 2, 3))
    office.serve()
    office.ask("trigger")
    ends_as(office, "COMPLETED")
    assert [(each["status"], each["written"]) for each in office.ask("show")["history"]] == [
        ("FAILED", 2),
        ("COMPLETED", 3),
    ]


def test_sigterm_stops_at_a_chunk_boundary_and_the_next_start_resumes(office):
    office.define("""
        import time
        def slow(item):
            note(item["id"])
            time.sleep(0.05 * (int(item["id"]) < 30))
            return item
        pay = Job("pay", load(processor=slow))
    """)
    office.deliver(lines(*range(40)))
    office.ask("trigger")
    service = office.serve()
    wait_until(office.notes)
    office.finish(service.send("SIGTERM"))
    assert (office.run_states(), len(office.ids()) < 40) == (["QUEUED"], True)
    office.serve()
    ends_as(office, "COMPLETED")
    assert office.ids() == list(range(40))


def test_a_source_gets_no_more_runs_at_once_than_it_allows(office):
    office.define("""
        import time
        def stay(step):
            note("in"); time.sleep(0.3); note("out")
        pay = Job("pay", Tasklet("t", stay), listeners=[files], parameters=[BUSINESS_DATE, ACCOUNT])
    """)
    office.define_handler("accounts=list('abcd')")
    office.settings["TMINUS_SOURCES__BANK__MAX_RUNS"] = "1"
    office.deliver(lines(1))
    office.serve()
    office.tminus("trigger", "pay", "--date", DAY)
    ends_as(office, *["COMPLETED"] * 4)
    assert office.notes() == ["in", "out"] * 4


def test_a_broken_edit_raises_an_alert_and_costs_no_fire(office, webhook):
    office.settings["TMINUS_ALERTS__URLS"] = f"json://{webhook.address}"
    office.define_handler("every=1", "note('old', run.planned_at.timestamp())")
    office.serve()
    wait_until(office.notes)
    office.write("handlers/pay.py", "def work(:")
    wait_until(lambda: webhook.alerts)
    assert "pay.py:1: SyntaxError" in webhook.alerts[0]["message"]
    office.define_handler("every=1", "note('new', run.planned_at.timestamp())")
    office.define_handler("every=1", "open('added', 'w')", name="added")
    wait_until(lambda: (office.folder / "added").exists() and len(webhook.alerts) == 2)
    wait_until(lambda: set(office.run_states()[:-4]) == {"COMPLETED"})
    assert webhook.titles == ["a plugin is broken", "the plugins work again"]
    seconds = sorted(float(line.split()[1]) for line in office.notes())[:-2]
    assert {later - earlier for earlier, later in pairwise(seconds)} == {1}
    assert office.notes()[-1].startswith("new")


@pytest.mark.parametrize("database_kind", ["postgresql", "mariadb", "mysql"])
def test_one_of_two_services_is_killed_again_and_again(each_office):
    office, chance = each_office, random.Random(1)
    office.define_handler("cron='* * * * * ?'", "note(run.planned_at.isoformat())")
    services = [office.serve(), office.serve()]
    for _ in range(int(os.environ.get("KILLS", 4))):
        time.sleep(chance.uniform(0.2, 1.2))
        services.pop(chance.randrange(2)).send("SIGKILL").wait()
        services.append(office.serve())
    last = datetime.now().astimezone()
    wait_until(lambda: any(datetime.fromisoformat(line) > last for line in office.notes()))
    wait_until(lambda: set(office.run_states()[:-1]) == {"COMPLETED"})
    fires = sorted(map(datetime.fromisoformat, office.notes()))
    assert {later - earlier for earlier, later in pairwise(fires)} == {timedelta(seconds=1)}


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_a_frozen_service_is_passed_by_and_joins_again(each_office):
    office = each_office
    office.settings["TMINUS_LEASE_SECONDS"] = "2"
    office.define_handler("every=1", "note(run.planned_at.isoformat())")
    frozen, other = office.serve().send("SIGSTOP"), office.serve()
    wait_until(
        lambda: len(office.query("SELECT 1 FROM tminus_owner WHERE role = 'serve'")) == 1 and office.notes()
    )
    office.finish(other.send("SIGTERM"))
    before = len(office.notes())
    frozen.send("SIGCONT")
    wait_until(lambda: len(office.notes()) > before + 1)
    assert len(set(office.notes())) == len(office.notes())


def test_a_job_does_not_stand_in_for_a_handler_that_is_gone(office):
    office.define_handler("poll=0.1", f"{LAUNCHES}; note('the rest')")
    office.ask("trigger")
    (office.folder / "handlers/pay.py").unlink()
    office.deliver(lines(1))
    office.define("other = Job('other', Tasklet('t', lambda: None))", "jobs/other.py")
    office.ask("trigger", name="other")
    office.serve()
    ends_as(office, "QUEUED", "COMPLETED")
    office.define_handler("poll=0.1", f"{LAUNCHES}; note('the rest')")
    ends_as(office, "COMPLETED", "COMPLETED")
    assert office.notes() == ["the rest"]


def test_a_job_that_can_run_only_once_fails_the_next_date(office):
    office.define("pay = Job('pay', Tasklet('t', lambda: None), parameters=[])")
    start = datetime.now().date() - timedelta(4)
    office.define_handler(f"cron='@daily', start='{start}'", "run.launch(pay)")
    office.serve()
    wait_until(lambda: office.run_states()[:2] == ["COMPLETED", "FAILED"])
    assert "no identifying parameter" in office.tminus("status")
