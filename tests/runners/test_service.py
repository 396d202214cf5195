"""`tminus serve`, with the shipped job and a real OpenSSH server."""

import os
import signal
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy.exc import DBAPIError

from tests.support.office import lines
from tests.support.server import ROOT
from tests.support.workspace import wait_until
from tminus.demo.files import write_day

EVERY_SECOND = """
    from jobs.pay import pay
    @handler("pay", cron="* * * * * ?", zone="UTC")
    def often(run):
        if run.planned_at.isoformat() == first(run.planned_at.isoformat()):
            run.launch(pay, JobParameters(date="2026-01-02"))

    def first(text):
        import pathlib
        if not (note := pathlib.Path("first")).exists():
            note.write_text(text)
        return note.read_text()
"""
GATED = """
    class Gate:
        def after_step(self, step):
            gate()
    pay = Job("pay", load(listeners=[Gate()]))
"""


def completed_day(office):
    with suppress(DBAPIError):  # the tables are not there yet
        return office.query("SELECT business_date, written_count FROM tminus_days WHERE state = 'COMPLETED'")


def test_the_shipped_handler_loads_yesterday_from_sftp(each_office, sshd):
    office, yesterday = each_office, datetime.now(ZoneInfo("Asia/Shanghai")).date() - timedelta(1)
    write_day(office.bank, yesterday, 12_000)
    office.settings |= sshd.environment(office.bank)
    office.write("jobs/settlement.py", (ROOT / "jobs/settlement.py").read_text())
    shipped = (ROOT / "handlers/settlement.py").read_text()
    office.write("handlers/settlement.py", shipped.replace("0 30 2 * * ?", "0/2 * * * * ?"))
    service = office.start("serve")
    [(day, written)] = wait_until(lambda: completed_day(office))
    office.finish(service.send("SIGTERM"))
    assert (str(day), written) == (str(yesterday), 12_000)
    assert office.query("SELECT max(COMMIT_COUNT) FROM BATCH_STEP_EXECUTION") == [(3,)]


def test_jobs_to_run_at_start(office):
    office.define("pay = Job('pay', ChunkStep('s', reader=[1, 2], writer=len), parameters=[])")
    office.settings["TMINUS_RUN_AT_START"] = "pya"
    office.tminus("serve", expect=2)
    assert "did you mean 'pay'" in office.stderr
    office.settings["TMINUS_RUN_AT_START"] = "pay"
    service = office.start("serve")
    assert wait_until(lambda: completed_day(office)) == [(None, 2)]
    office.finish(service.send("SIGTERM"))


def test_the_service_resumes_a_run_whose_process_died(office):
    office.define(GATED)
    office.define(EVERY_SECOND, "handlers/often.py")
    office.settings["TMINUS_MAX_RUNS"] = "1"
    office.deliver(lines(1, 2, 3))
    gate = office.write("gate", "")
    service = office.start("serve")
    wait_until((office.folder / "gate.reached").exists)
    [(pid,)] = office.query("SELECT pid FROM tminus_owner JOIN tminus_execution ON owner = token")
    os.kill(pid, signal.SIGKILL)
    gate.unlink()
    wait_until(lambda: completed_day(office))
    office.finish(service.send("SIGTERM"))
    assert [attempt["status"] for attempt in office.ask("show")["history"]] == ["FAILED", "COMPLETED"]
    assert office.ids() == [1, 2, 3]
