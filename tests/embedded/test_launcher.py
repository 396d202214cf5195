"""Jobs from Python, with no service and no workspace."""

import subprocess
import sys
import threading
from datetime import date, timedelta

import pytest
from sqlalchemy import Column, Date, MetaData, Numeric, String, Table

from tests.support.office import DAY
from tests.support.sql import query
from tests.support.steps import job_of
from tests.support.workspace import environment
from tminus import ChunkStep, Job, Launcher, MultiFileReader, TableWriter, Tasklet
from tminus.errors import Refused, TminusError, UsageError
from tminus.steps import Counts, Split


def test_start_stop_restart_and_look(launcher):
    written, entered, release = [], threading.Event(), threading.Event()

    def write(items, step):
        entered.set()
        release.wait(60)
        written.extend(items)
        step.context["last"] = items[-1]

    job = Job("numbers", ChunkStep("s", reader=range(6), writer=write, chunk_size=2))
    started = launcher.start(job, {"date": DAY})
    entered.wait(60)
    assert [each.execution_id for each in launcher.executions(running=True)] == [started.execution_id]
    assert launcher.stop(started.execution_id).status == "STOPPING"
    release.set()
    with pytest.raises(TminusError, match="stopped by"):
        started.result()
    result = launcher.restart(started.execution_id)
    assert (written, result.counts) == ([*range(6)], Counts(6, 6))
    [instance] = launcher.instances("numbers")
    history = [(each.status, each.steps[0].context) for each in launcher.executions(instance)]
    assert history == [("COMPLETED", {"last": 5}), ("STOPPED", {"last": 1})]
    assert (launcher.job_names(), str(instance.business_date)) == (["numbers"], DAY)


def test_a_failure_is_raised_and_can_be_abandoned(launcher):
    job = job_of(Tasklet("a", lambda: 1 / 0))
    with pytest.raises(ZeroDivisionError):
        launcher.run(job)
    launcher.abandon(1)
    with pytest.raises(Refused, match="abandoned"):
        launcher.restart(1)


def test_an_in_memory_repository_leaves_nothing(tmp_path):
    with Launcher(tmp_path, database_url="sqlite://") as launcher:
        launcher.run(job_of(Tasklet("a", lambda: None)))
        assert launcher.instances()[0].state == "COMPLETED"
    assert list(tmp_path.iterdir()) == []


def test_the_table_prefix_and_create_schema(tmp_path):
    url = f"sqlite:///{tmp_path / 'own.db'}"
    with (
        Launcher(tmp_path, database_url=url, create_schema=False) as launcher,
        pytest.raises(UsageError, match="tminus schema"),
    ):
        launcher.run(job_of(Tasklet("a", lambda: None)))
    with Launcher(tmp_path, database_url=url, table_prefix="OWN_") as launcher:
        launcher.run(job_of(Tasklet("a", lambda: None)))
    assert query(url, "SELECT STEP_NAME FROM OWN_STEP_EXECUTION") == [("a",)]


SCRIPT = """
import os
from tminus import *
from tminus.steps import *
from tminus.parameters import *
def note(step):
    step.job.context[step.partition_name] = os.getpid()
job = Job("j", PartitionedStep("p", Tasklet("t", note), by=lambda: [{}, {}]), parameters=[])
%s
    with Launcher(database_url="sqlite://") as launcher:
        print(len({os.getpid(), *launcher.run(job).context.values()}))
"""


@pytest.mark.parametrize(("guard", "processes"), [('if __name__ == "__main__":', "3"), ("if True:", "1")])
def test_a_scripts_partitions_have_processes_only_if_importing_it_is_safe(tmp_path, guard, processes):
    (tmp_path / "script.py").write_text(SCRIPT % guard)
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment(), capture_output=True, text=True
    )
    assert done.stdout.strip() == processes, done.stderr


def test_the_command_line_restarts_what_python_launched(office):
    office.define("pay = Job('pay', Tasklet('a', lambda: None))")
    with Launcher(office.folder, database_url=office.url) as launcher:
        launcher.run(Job("pay", Tasklet("a", lambda: 1 / 0)), {"date": DAY}, check=False)
    assert "execution started" in office.tminus("logs", "1")
    assert office.ask("restart")["status"] == "COMPLETED"


def test_dates_are_written_and_refused_as_on_the_command_line(launcher):
    job = Job("dated", Tasklet("step", lambda: None))
    assert launcher.run(job, {"date": "T-2"}).instance == f"dated {date.today() - timedelta(2)}"
    with pytest.raises(UsageError, match="in the future"):
        launcher.run(job, {"date": date.today() + timedelta(3)})
    assert "--" not in str(launcher.run(job, {"date": "T-2"}, check=False).error)


def test_a_correction_is_tried_loaded_and_mended(launcher, tmp_path):
    table = Table("t", MetaData(), Column("business_date", Date), Column("amount", Numeric(9, 2)))
    job = Job("t", ChunkStep("s", reader=MultiFileReader("a.csv"), writer=TableWriter(table), skip_limit=2))
    (mail := tmp_path / "mail").mkdir()
    (mail / "a.csv").write_text("amount\n1\nbad\nworse\n")
    tried = launcher.run(job, {"date": DAY}, files=mail, dry_run=True)
    assert [row.raw for row in tried.bad_rows] == ["bad", "worse"]
    number, export = launcher.run(job, {"date": DAY}, files=mail).execution_id, tmp_path / "rejects.csv"
    assert launcher.export_rejects(number, export) == 2
    export.write_bytes(export.read_bytes().replace(b",bad", b",2"))
    assert launcher.apply_rejects(number, export, reason="asked the bank").written == 1
    with pytest.raises(TminusError, match=r"written 0, .* not edited 1"):
        launcher.apply_rejects(number, export, reason="again")
    with pytest.raises(UsageError, match='dismissing needs "reason"'):
        launcher.dismiss_rejects(number, "all", reason="")
    [left] = launcher.rejects(number)
    assert launcher.dismiss_rejects(number, [left.id], reason="no row").dismissed == 1
    assert [each.state for each in launcher.rejects(number, all=True)] == ["applied", "dismissed"]
    assert [each["action"] for each in launcher.audit()] == [
        "dismiss",
        "apply",
        "apply",
        "export rejects",
        "load",
    ]
    assert launcher.instances(job)[0].open_rejects == 0


def test_a_wide_split_has_a_connection_for_each_branch(postgres, tmp_path):
    everyone = threading.Barrier(20, timeout=60)

    def meet(step):
        step.execute("SELECT 1")
        everyone.wait()

    job = job_of(Split("all", *(Tasklet(f"s{number}", meet) for number in range(everyone.parties))))
    with Launcher(tmp_path, database_url=postgres.new_database()) as launcher:
        assert launcher.run(job).status == "COMPLETED"


def test_a_masked_export_mends_nothing_and_a_reload_warns_of_what_was_mended(launcher, tmp_path, capsys):
    card = Column("card", String(16), info={"sensitive": True})
    table = Table("t", MetaData(), Column("business_date", Date), card, Column("amount", Numeric(9, 2)))
    job = Job("t", ChunkStep("s", reader=MultiFileReader("a.csv"), writer=TableWriter(table), skip_limit=1))
    (tmp_path / "a.csv").write_text("card,amount\n4111111111111111,bad\n")
    number, export = launcher.run(job, {"date": DAY}).execution_id, tmp_path / "rejects.csv"
    assert "41111" not in repr(launcher.rejects(number))
    launcher.export_rejects(number, export)
    edited = export.read_bytes().replace(b",bad", b",2")
    export.write_bytes(edited.replace(b"411111111111", b"*" * 12))
    assert "masked" in launcher.apply_rejects(number, export, reason="x", check=False).still_bad[0].reason
    export.write_bytes(edited)
    assert launcher.apply_rejects(number, export, reason="x").written == 1
    assert "41111" not in repr(launcher.rejects(number, all=True))
    launcher.run(job, {"date": DAY}, reload=True, dry_run=True)
    assert "mended by hand" in capsys.readouterr().err
