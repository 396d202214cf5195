"""Dates, ranges, plugins, settings and what is printed."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.office import DAY, NEXT_DAY, counts, lines
from tests.support.server import free_port

HANDLER = """
    from jobs.pay import pay
    @handler("daily", cron="0 0 0 * * ?", zone="UTC", business_date=T - 1)
    def daily(run):
        print("not a result")
        run.launch(pay, JobParameters(date=run.business_date))
"""


def days_ago(number):
    return str(datetime.now(UTC).date() - timedelta(number))


def test_the_counts_are_in_springs_tables_and_the_log_names_its_work(each_office):
    each_office.define(HANDLER, "handlers/daily.py")
    each_office.deliver(lines(1, 2, 3))
    result = each_office.run(name="daily", day="20260102")
    assert (result["business_date"], result["status"], counts(result)) == (DAY, "COMPLETED", (3, 3, 0, 0))
    assert each_office.query("""
        SELECT i.JOB_NAME, e.STATUS, PARAMETER_VALUE, STEP_NAME, READ_COUNT, WRITE_COUNT, COMMIT_COUNT
        FROM BATCH_JOB_INSTANCE i JOIN BATCH_JOB_EXECUTION e USING (JOB_INSTANCE_ID)
        JOIN BATCH_JOB_EXECUTION_PARAMS p USING (JOB_EXECUTION_ID)
        JOIN BATCH_STEP_EXECUTION s USING (JOB_EXECUTION_ID)
    """) == [("pay", "COMPLETED", DAY, "load", 3, 3, 2)]
    log = [
        json.loads(line) for line in each_office.tminus("logs", "daily", "--date", DAY, "--json").splitlines()
    ]
    assert ("daily", DAY, 1) in {(line["handler"], line["date"], line.get("execution")) for line in log}
    assert f"pay {DAY}  COMPLETED" in each_office.tminus("status", "daily")
    assert "read 3, written 3" in each_office.tminus("show", "1")


@pytest.mark.parametrize(("given", "ago"), [(None, 1), ("T-2", 2), ("T", 0)])
def test_dates_follow_the_handler(office, given, ago):
    office.define(HANDLER, "handlers/daily.py")
    assert office.run(name="daily", day=given, expect=4)["business_date"] == days_ago(ago)


def test_a_range_goes_on_after_a_failure_and_ends_with_the_worst(office):
    office.deliver(lines(1), day="2026-01-01")
    office.run(day="2026-01-01")
    office.deliver("id,amount,memo\n2,x,\n")
    office.deliver(lines(3), day="2026-01-04")
    span = ("run", "pay", "--from", "2026-01-01", "--to", "2026-01-04")
    results = map(json.loads, office.tminus(*span, "--json", expect=1).splitlines())
    assert [result["status"] for result in results] == ["REFUSED", "FAILED", "WAITING", "COMPLETED"]
    assert office.tminus(*span, "-p", "skip_limit=1", expect=4).endswith(
        "4 dates: 2 passed over, 1 completed with rejects, 1 waiting\nnot done: 2026-01-03\n"
    )
    office.deliver(lines(4), day=NEXT_DAY)
    office.tminus(*span)


def test_a_handler_cannot_hide_a_failed_job(office):
    office.deliver("id,amount,memo\n2,x,\n")
    office.define(
        """
        from contextlib import suppress
        from jobs.pay import pay
        @handler("calm")
        def calm(run):
            with suppress(Exception):
                run.launch(pay, JobParameters(date=run.business_date))
        """,
        "handlers/calm.py",
    )
    assert office.run(name="calm", expect=1)["status"] == "FAILED"


def test_a_broken_plugin_is_named_and_the_others_work(office):
    office.write("handlers/broken.py", "x = 1\nundefined\n")
    office.write("jobs/typo.py", "def (")
    office.deliver(lines(1))
    office.run()
    assert "broken.py:2: NameError" in office.stderr
    assert "typo.py:1: SyntaxError" in office.stderr
    office.tminus("run", "broken", expect=2)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("run", "pai"), "did you mean 'pay'"),
        (("run", "pay", "--date", "2026-02-30"), "is not a date"),
        (("run", "pay", "--date", "2999-01-01"), "in the future"),
        (("run", "pay", "--from", DAY), "both --from and --to"),
        (("run", "pay"), "--date"),
        (("run", "pay", "--date", DAY, "-p", "skiplimit=1"), "did you mean 'skip_limit'"),
        (("run", "pay", "--date", DAY, "-p", "skip_limit=many"), "must be of type int"),
        (("show", "7"), "no execution 7"),
        (("rejects", "pay", "--date", DAY), "no execution for"),
    ],
)
def test_a_wrong_call_gets_status_2(office, arguments, words):
    office.tminus(*arguments, expect=2)
    assert words in office.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("DATABASE_URI", "x", "did you mean 'database_url'"),
        ("DATABASE_URL", "oracle://me:hunter22@db/x", "not understood"),
        ("DATABASE_URL", f"postgresql://me:hunter22@127.0.0.1:{free_port()}/x", "check the URL"),
        ("SOURCES__BANK__URL", "ftp://me:hunter22@127.0.0.1/x", "sftp://"),
        ("SOURCES__BANK__URL", "file:nowhere", "does not exist"),
        ("LEASE_SECONDS", "soon", "lease_seconds"),
    ],
    ids=["name", "kind", "port", "scheme", "folder", "value"],
)
def test_a_wrong_setting_gets_one_line_without_the_password(office, name, value, words):
    office.settings |= {f"TMINUS_{name}": value, "TMINUS_OUTAGE_SECONDS": "0.1"}
    stdout = office.tminus("run", "pay", "--date", DAY, expect=2)
    assert words in office.stderr.splitlines()[-1]
    assert "hunter22" not in stdout + office.stderr


@pytest.mark.parametrize("database_kind", ["postgresql", "mariadb", "mysql"])
def test_a_wrong_database_password(each_office, database_server):
    each_office.settings["TMINUS_DATABASE_URL"] = each_office.url.replace(
        database_server.password, "hunter22"
    )
    each_office.tminus("status", expect=2)
    [line] = each_office.stderr.splitlines()
    assert "hunter22" not in line
    assert "password" in line
