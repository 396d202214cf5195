"""Accounts, dependencies, status and check, as an operator meets them."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.office import DAY, NEXT_DAY, lines
from tests.support.workspace import TMINUS, environment
from tminus.core.settings import load_settings
from tminus.operations import users
from tminus.operations.access import Role
from tminus.operations.desk import Desk
from tminus.store.repository import Repository

ACCOUNTS = """
    files = Fetch("bank", "{date:%Y%m%d}/{account}.csv")
    writer = TableWriter(table, columns={"memo": Param("account")})
    pay = Job("pay", load(writer, files=files), parameters=[BUSINESS_DATE, ACCOUNT])
    @handler("pay", accounts=["a", "b", "c"])
    def each(run):
        run.launch(pay, JobParameters(date=run.business_date))
"""
CHAIN = """
    from jobs.pay import pay
    @handler("load")
    def first(run):
        run.launch(pay, JobParameters(date=run.business_date))
    @handler("report", after="load")
    def second(run):
        pass
    @handler("mail", after=["report"])
    def third(run):
        pass
"""


def handler_status(office, name):
    return json.loads(office.tminus("status", name, "--json"))["handlers"][0]


def test_each_account_is_an_instance_of_its_own(each_office):
    office = each_office
    office.define(ACCOUNTS)
    office.deliver("id,amount\n1,1\n", "a.csv")
    office.deliver("id,amount\n3,x\n", "c.csv")
    reports = map(json.loads, office.tminus("run", "pay", "--date", DAY, "--json", expect=1).splitlines())
    assert {each["account"]: each["status"] for each in reports} == {
        "a": "COMPLETED",
        "b": "WAITING",
        "c": "FAILED",
    }
    assert "FAILED  1 of 3 accounts done; not done: b, c" in office.tminus("status")
    assert "c.csv:2" in office.tminus("logs", "pay", "--date", DAY, "-p", "account=c")
    office.deliver("id,amount\n2,2\n", "b.csv")
    office.deliver("id,amount\n3,3\n", "c.csv")
    office.run("-p", "account=b")
    office.tminus("run", "pay", "--date", DAY)
    office.tminus("run", "pay", "--date", DAY, expect=3)
    office.deliver("id,amount\n4,4\n", "b.csv")
    office.reload("-p", "account=b")
    assert office.ids() == [1, 3, 4]
    office.tminus("run", "pay", "--date", DAY, "-p", "account=d", expect=2)
    assert "has no account 'd'" in office.stderr


@pytest.mark.parametrize(("option", "cure"), [("accounts=['a', 'b']", "ACCOUNT"), ("shards=2", "*SHARD")])
def test_a_job_must_tell_accounts_and_shards_apart(office, option, cure):
    office.define(f"""
        pay = Job("pay", load())
        handler("pay", {option})(each := lambda run: run.launch(pay, JobParameters(date=run.business_date)))
    """)
    assert f"parameters=[BUSINESS_DATE, {cure}]" in office.run(expect=2)["message"]


def test_a_handler_gets_its_parameters_and_its_shard(office):
    office.define("""
        pay = Job("pay", Tasklet("t", lambda: None), parameters=[BUSINESS_DATE, *SHARD])
        @handler("pay", shards=2, parameters={"mode": "full"})
        def each(run):
            note(run.parameters["mode"], run.shard_index, run.shard_total)
            run.launch(pay, JobParameters(date=run.business_date))
    """)
    office.run("-p", "shard_index=1", "-p", "mode=quick")
    office.tminus("run", "pay", "--date", DAY)
    assert office.notes() == ["quick 1 2", "full 0 2", "full 1 2"]
    assert len(office.query("SELECT * FROM tminus_days")) == 2


def test_another_instance_does_not_pass_for_the_date(office):
    office.define("""
        region = Parameter("region", default="all")
        pay = Job("pay", Tasklet("t", lambda: None), parameters=[BUSINESS_DATE, region])
        handler("pay")(each := lambda run: run.launch(pay, JobParameters(date=run.business_date)))
    """)
    office.run("-p", "region=east")
    assert handler_status(office, "pay")["gaps"] == [DAY]
    office.run("-p", "region=all", "-p", "skip_limit=1")
    assert handler_status(office, "pay")["gaps"] == []


@pytest.mark.parametrize("change", ["reload", "apply"])
def test_a_change_marks_what_depends_on_the_date_as_stale(each_office, change):
    office = each_office
    office.define(CHAIN, "handlers/chain.py")
    office.deliver(lines(1) + "2,x,\n")
    assert "waits for load" in office.run(name="report", expect=4)["message"]
    for name in ("load", "report", "mail"):
        office.run("-p", "skip_limit=1", name=name)
    if change == "reload":
        office.reload("-p", "skip_limit=1")  # by the job's name
    else:
        office.write(
            "fix.csv", office.tminus("rejects", "pay", "--date", DAY, "--export", "-").replace(",x,", ",2,")
        )
        office.ask("rejects", "--apply", "fix.csv", "--reason", "confirmed")
    [stale] = handler_status(office, "report")["stale"]
    assert stale["command"].startswith(f"tminus run report --date {DAY} --reload --reason 'load {DAY} ")
    office.reload(name="report")
    assert (handler_status(office, "report")["stale"], len(handler_status(office, "mail")["stale"])) == (
        [],
        1,
    )


def test_force_runs_without_the_dependency(office):
    office.define(CHAIN, "handlers/chain.py")
    assert office.run("--force", name="report")["status"] == "COMPLETED"


def test_abandoning_a_date_takes_it_out_of_the_queue(office):
    office.define(CHAIN, "handlers/chain.py")
    office.deliver(lines(1) + "2,x,\n")
    office.run(name="load", expect=1)
    office.ask("trigger", name="load")
    office.ask("trigger", name="load", day=NEXT_DAY)
    office.ask("abandon", name="load")
    office.ask("abandon", name="load", day=NEXT_DAY)
    assert office.run_states() == ["FAILED", "REFUSED", "REFUSED"]
    assert [day["state"] for day in handler_status(office, "load")["dates"]] == ["ABANDONED"] * 2


def test_status_shows_gaps_and_the_pause(office):
    office.define(
        "handler('pay', cron='0 0 * * *', zone='UTC', deadline='00:00:01')(each := lambda run: None)"
    )
    today = datetime.now(UTC).date()
    office.run(day="T-4")
    office.run(day="T-2")
    found = handler_status(office, "pay")
    assert str(today - timedelta(3)) in set(found["gaps"]) & set(found["late"])
    assert str(today - timedelta(2)) not in found["gaps"]
    office.tminus("pause", "pay", "--reason", "the bank moves")
    office.tminus("pause", "pay", expect=3)
    assert "the bank moves" in office.tminus("status")
    office.tminus("resume", "pay")
    assert handler_status(office, "pay")["next_fire"].startswith(str(today + timedelta(1)))


@pytest.mark.parametrize(
    ("source", "finding"),
    [
        (
            "handler('a', after='b')(a := lambda r: 0); handler('b', after='a')(b := lambda r: 0)",
            "each other",
        ),
        ("handler('a', after='pay')(a := lambda r: 0)", "'pay', which is no handler"),
        ("handler('a', calendar='XSHQ')(a := lambda r: 0)", "unknown calendar"),
        ("handler('a', cron='0 0 0 30 2 ?', zone='UTC')(a := lambda r: 0)", "never fires"),
        ("a = Job('a', load(files=Fetch('bnak', 'x')))", "source 'bnak' is not set"),
        ("a = Job('a', load(TableWriter(table, database='books')))", "database 'books' is not set"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_check_finds_what_would_fail_at_night(office, source, finding):
    office.define(source, "handlers/a.py")
    [failed] = [each for each in json.loads(office.tminus("check", "--json", expect=1)) if not each["ok"]]
    assert finding in failed["message"]


def test_an_installed_package_adds_plugins(office):
    office.write("extra/bank_kit.py", "from tminus import *\nhandler('kit')(each := lambda run: None)")
    office.write("extra/bank_kit-1.dist-info/METADATA", "Name: bank-kit\nVersion: 1\n")
    office.write("extra/bank_kit-1.dist-info/entry_points.txt", "[tminus.plugins]\nkit = bank_kit\n")
    environment_ = environment(**office.settings, PYTHONPATH=str(office.folder / "extra"))
    done = subprocess.run([TMINUS, "run", "kit"], cwd=office.folder, env=environment_, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_overriding_a_limit_still_completes_the_date(office):
    office.define("""
        pay = Job("pay", load())
        @handler("pay", parameters={"skip_limit": 1})
        def each(run):
            run.launch(pay, JobParameters(date=run.business_date))
    """)
    office.deliver(lines(1) + "2,x,\n3,x,\n")
    assert "skip limit of 1" in office.run(expect=1)["message"]
    office.run("-p", "skip_limit=2")
    assert handler_status(office, "pay")["gaps"] == []


def test_dates_that_people_left_out_stay_gaps_once_a_service_runs(office):
    office.define(
        "@handler('daily', cron='0 0 0 * * ?', zone='UTC')\ndef work(run): pass", "handlers/daily.py"
    )
    for day in (DAY, "T-5", "T-3"):
        office.run(name="daily", day=day)

    def gaps():
        return json.loads(office.tminus("status", "daily", "--json"))["handlers"][0]["gaps"]

    today = datetime.now(UTC).date()
    assert (before := gaps())[-2:] == [str(today - timedelta(back)) for back in (2, 4)]
    office.serve()
    assert gaps()[-len(before) :] == before
    assert set(office.run_states()[:3]) == {"COMPLETED"}
    office.ask("abandon", name="daily", day="T-4")
    assert before[-1] not in gaps()


def test_a_wait_in_the_foreground_says_that_nothing_looks_again(office):
    office.define("@handler('never')\ndef work(run): raise NotYet('no file')", "handlers/never.py")
    office.run(name="never", expect=4)
    assert (
        f"no file; nothing looks again, unless you queue it: tminus trigger never --date {DAY}"
        in office.tminus("status")
    )
    assert [each["status"] for each in office.ask("runs", "--status", "waiting", name="never")] == ["WAITING"]
    assert "FAILED, " in office.ask("runs", "--status", "faild", expect=2)["error"]
    assert "did you mean 'never'" in office.ask("runs", name="nevr", expect=2)["error"]
    assert "--limit" in office.ask("runs", "--limit", "-1", expect=2)["error"]


def test_check_warns_of_a_missing_ledger_and_a_pause(office):
    office.define("""
        pay = Job("pay", Reconcile("match", statement=Side(table), ledger=Side("books"), key="id"))
        handler("pay", paused=True)(work := lambda run: None)
    """)
    found = office.tminus("check")
    assert "WARN   job pay: cannot read the ledger" in found
    assert "WARN   handler pay: paused" in found


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sta", "status"),
        ("run p", "pay"),
        ("runs --status F", "FAILED"),
        ("preview --layout na", "nacha"),
        ("user token a", "anna"),
    ],
)
def test_the_shell_completes_commands_and_names(office, typed, offered):
    if "user" in typed:
        with Repository(load_settings(office.folder)) as repository:
            users.add(Desk(repository), "anna", "a long password", Role.VIEWER, ["*"])
    office.define("print('noise')\npay = Job('pay', load())")
    words = {"COMP_WORDS": f"tminus {typed}", "COMP_CWORD": str(len(typed.split()))}
    asking = environment(_TMINUS_COMPLETE="complete_bash", **words)
    assert subprocess.check_output([TMINUS], cwd=office.folder, env=asking, text=True).split() == [offered]
