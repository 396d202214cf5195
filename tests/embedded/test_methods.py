"""A Launcher's methods against the commands of the same names."""

import json
import sys
from datetime import date

import pytest

from tests.support.office import DAY, HEADER, NEXT_DAY, lines
from tests.web.console import HANDLER
from tminus import Launcher
from tminus.cli.output import as_json
from tminus.errors import AlreadyComplete, NotYet, TminusError, UsageError


def _plugins():
    return [name for name in sys.modules if name.partition(".")[0] in ("jobs", "handlers")]


@pytest.fixture
def launcher(office, monkeypatch):
    """On the office, whose plugins this process then forgets."""
    office.define(HANDLER, "handlers/pay.py")
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in _plugins():
        monkeypatch.delitem(sys.modules, name)
    bank = {"bank": {"url": office.bank.as_uri()}}
    with Launcher(office.folder, database_url=office.url, sources=bank) as launcher:
        yield launcher
    for name in _plugins():
        del sys.modules[name]


def printed(value):
    return json.loads(as_json(value))


def test_a_handlers_day_reads_the_same_in_python_and_on_the_command_line(office, launcher):
    office.deliver(lines(1) + "2,bad,\n")
    limit = {"skip_limit": 1}
    [tried] = launcher.run_handler("pay", DAY, parameters=limit, dry_run=True)
    assert printed(tried) == office.run("--dry-run", "-p", "skip_limit=1")
    [line] = launcher.run_handler("pay", date.fromisoformat(DAY), parameters=limit)
    assert (line["exit_code"], line["run_id"], office.ids()) == ("COMPLETED WITH REJECTS", 1, [1])
    number = line["execution_id"]
    assert printed([each.as_shown() for each in launcher.rejects(number)]) == office.ask("rejects")
    assert printed(launcher.show(number)) == office.ask("show")
    assert printed(launcher.runs("pay", DAY)) == office.ask("runs")
    assert printed(launcher.audit("pay", DAY)) == office.ask("audit")
    assert printed(launcher.status("pay")) == office.ask("status", day=None)
    assert printed(launcher.logs(number)) == list(
        map(json.loads, office.tminus("logs", number, "--json").splitlines())
    )
    with pytest.raises(AlreadyComplete, match='add "reload" and "reason"'):
        launcher.run_handler("pay", DAY)


def test_a_range_goes_on_and_then_raises_the_gravest_error(office, launcher):
    office.deliver(lines(1), day=NEXT_DAY)
    with pytest.raises(NotYet, match=f"not done: {DAY}$"):
        launcher.run_handler("pay", from_=DAY, to=NEXT_DAY)
    assert office.ids(NEXT_DAY) == [1]
    office.deliver(HEADER + "1,bad,\n")
    with pytest.raises(TminusError, match=r'a\.csv:2.*the parameter "skip_limit"'):
        launcher.run_handler("pay", from_=DAY, to=NEXT_DAY)
    ended = launcher.run_handler("pay", from_=DAY, to=NEXT_DAY, check=False)
    assert [(line["status"], line["exit_status"]) for line in ended] == [("FAILED", 1), ("REFUSED", 3)]


def test_a_restart_finishes_the_handler_and_so_its_date(office, launcher):
    office.deliver(lines(1) + "2,bad,\n")
    [failed] = launcher.run_handler("pay", DAY, check=False)
    assert launcher.restart(failed["execution_id"], check=False).status == "FAILED"
    result = launcher.restart(failed["execution_id"], {"skip_limit": 1})
    assert (result.exit_code, result.execution_id, result.counts.written) == ("COMPLETED WITH REJECTS", 3, 1)
    assert office.run_states() == ["FAILED", "FAILED", "COMPLETED"]
    with pytest.raises(AlreadyComplete):
        launcher.restart(3)


def test_a_failed_handler_alerts_with_no_service(office, launcher, webhook):
    office.define("import sys\nquits = handler('quits')(lambda run: sys.exit(3))", "handlers/quits.py")
    with (
        Launcher(
            office.folder, database_url=office.url, alerts={"urls": [f"json://{webhook.address}"]}
        ) as alerting,
        pytest.raises(TminusError, match="SystemExit"),
    ):
        alerting.run_handler("quits", DAY)
    assert [title.split()[0] for title in webhook.titles] == ["quits"]


def test_the_queue_is_steered(office, launcher):
    assert "not today" in launcher.pause("pay", reason="not today")["paused"]
    assert launcher.resume("pay")["paused"] is None
    [queued] = launcher.trigger("pay", DAY)
    assert launcher.kill("pay", DAY) == [queued | {"status": "KILLED"}]


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"parameters": {"skip_limt": 1}}, "did you mean 'skip_limit'"),
        ({"parameters": {"rate": 0.1}}, "a Decimal"),
        ({"parameters": {"skip_limit": "many"}}, "of type int"),
        ({"reload": "false", "reason": "x"}, "True or False"),
        ({"from_": DAY}, 'both "from_" and "to"'),
        ({"relaod": True}, "did you mean 'reload'"),
        ({"reload": True}, '"reload" needs "reason"'),
    ],
)
def test_a_wrong_call_queues_nothing(launcher, asked, words):
    with pytest.raises(UsageError, match=words):
        launcher.trigger("pay", DAY, **asked)
    assert launcher.runs() == []


def test_a_handler_may_take_a_parameter_that_nothing_declares_but_a_job_may_not(office, launcher):
    office.define("pay, other = Job('pay', load()), Job('other', load())")
    assert launcher.trigger("pay", DAY, parameters={"rate": "1"})[0]["status"] == "QUEUED"
    with pytest.raises(UsageError, match="other has no parameter 'rate'"):
        launcher.trigger("other", DAY, parameters={"rate": "1"})


def test_an_account_is_no_slip_for_a_jobs_account_id(office, launcher):
    office.define("pay = Job('pay', load(), parameters=[BUSINESS_DATE, Parameter('account_id')])")
    office.define_handler("accounts=['a', 'b']")
    assert [each["account"] for each in launcher.trigger("pay", DAY, parameters={"account": "b"})] == ["b"]


def test_breaks_are_listed_resolved_and_reported(office, launcher, tmp_path):
    office.define("""
        ledger = Side("SELECT * FROM pay WHERE business_date > :date")
        match = Reconcile("match", statement=Side(table), ledger=ledger, key="id", compare=["amount"])
        pay = Job("pay", load(), match)
    """)
    office.deliver(lines(1, 2))
    number = launcher.run_handler("pay", DAY)[0]["execution_id"]
    assert printed(launcher.breaks(number, summary=True)) == office.ask("breaks", "--summary")
    first, second = (each["break_id"] for each in launcher.breaks(number))
    assert launcher.resolve_breaks(number, first, reason="seen") == {"resolved": 1}
    assert printed(launcher.breaks(number)) == office.ask("breaks")
    assert [each["break_id"] for each in launcher.breaks(number)] == [second]
    assert launcher.reopen_breaks(number, [first]) == {"reopened": 1}
    launcher.report_breaks(number, report := tmp_path / "report.csv")
    assert first in report.read_text(encoding="utf-8")


def test_a_second_workspace_does_not_run_the_first_ones_jobs(office, launcher, tmp_path):
    launcher.status()
    (tmp_path / "other/jobs").mkdir(parents=True)
    (tmp_path / "other/jobs/refund.py").touch()
    with Launcher(tmp_path / "other") as other, pytest.raises(UsageError, match="a process of its own"):
        other.run_handler("pay", DAY)
