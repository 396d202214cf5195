"""tminus import, from real MySQL and PostgreSQL servers."""

import json
import re
from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.moving import old_systems
from tests.support.office import DAY, NEXT_DAY, lines
from tests.support.sql import query
from tests.web.console import HANDLER, Console
from tminus.importers.spring_history import business_date

ODD = '"""\\\n{"a": 1} 中文'


def spring(office, url, *more, expect=0):
    words = ("--date-parameter", "bizDate", "--job", "payLoad=pay", "--zone", "Asia/Shanghai", "--json")
    return json.loads(office.tminus("import", "spring-batch", url, *words, *more, expect=expect) or "null")


@pytest.mark.parametrize("database_kind", ["mysql"])
def test_xxl_jobs_become_paused_handlers_and_the_rest_is_listed(office, database_url):
    daily = {"schedule_type": "CRON", "schedule_conf": "0 30 2 * * ?"}
    old_systems.xxl_job(
        database_url,
        daily
        | {"executor_handler": "settleJob", "job_desc": f"coding: latin-1 {ODD}", "executor_param": ODD}
        | {"child_jobid": "2,4,99", "alarm_email": "ops@example.com,nobody", "executor_timeout": 60}
        | {"executor_route_strategy": "ROUND", "executor_block_strategy": "COVER_EARLY"}
        | {"executor_fail_retry_count": 2, "misfire_strategy": "FIRE_ONCE_NOW"},
        {"executor_handler": "pay", "job_group": 2, "trigger_status": 0},
        {"glue_type": "GLUE_SHELL", "glue_source": "echo 1"},
        {"schedule_type": "FIX_RATE", "schedule_conf": "1"},
        {"schedule_type": "CRON", "schedule_conf": "0 0 25 * * ?", "child_jobid": "6"},
        {"executor_handler": "class", "child_jobid": "5"},
    )

    def take():
        return json.loads(
            office.tminus("import", "xxl-job", database_url, "--zone", "Asia/Shanghai", "--json")
        )

    jobs = take()
    assert [job["name"] for job in jobs] == [
        "settle_job",
        "pay_2",
        None,
        "demo_job_handler_4",
        "demo_job_handler_5",
        "job_class",
    ]
    expected = [
        "'nobody'.*child 99",
        "nowhere",
        "GLUE_SHELL",
        "after each success of job 1",
        "only by hand",
        "of job 5",
    ]
    assert all(re.search(words, " ".join(job["left_out"])) for words, job in zip(expected, jobs, strict=True))
    assert (office.folder / jobs[2]["file"]).read_text() == "echo 1"
    written = {}
    exec(
        (office.folder / jobs[0]["file"]).read_bytes().replace(b"from tminus", b"#"),
        {"remote_handler": lambda _, **o: written.update(o)},
    )
    assert written == {
        **{"app": "bank", "handler": "settleJob", "job_id": 1, "parameter": ODD, "cron": "0 30 2 * * ?"},
        **{"zone": "Asia/Shanghai", "route": "round", "block": "cover", "catch_up": "latest", "timeout": 60},
        **{"retries": 2, "retry_delay": 10, "alert_to": ["ops@example.com"], "paused": "it is on in XXL-Job"},
    }
    assert [(job["name"], job["is_new"]) for job in take()] == [(job["name"], False) for job in jobs]

    (office.folder / jobs[5]["file"]).unlink()
    assert "imported before" in take()[5]["left_out"][0]

    office.serve()
    office.tminus("resume", "settle_job")
    status = office.ask("status", name="--limit=1", day=None)
    handlers = {each["name"]: each for each in status["handlers"]}
    assert [name for name, each in handlers.items() if not each["paused"]] == ["settle_job"]
    assert (handlers["pay_2"]["after"], handlers["pay_2"]["cron"]) == (["settle_job"], "0 30 2 * * ?")
    assert (status["problems"], office.run_states()) == ([], [])


@pytest.mark.parametrize(("database_kind", "version"), [("mysql", 4), ("postgresql", 5)])
def test_spring_batchs_history_counts_but_its_positions_do_not(office, database_url, version):
    office.define(HANDLER, "handlers/pay.py")
    old_systems.spring_batch(
        database_url,
        version,
        "OLD_",
        ("COMPLETED", {"bizDate": datetime(2026, 1, 2), "run.id": 1}),
        ("FAILED", {"bizDate": "20260103", "run.id": 2}),
        ("STARTED", {"bizDate": 20260104, "run.id": 3}),
        ("COMPLETED", {"run.id": 4}),
    )
    spring(office, database_url, expect=2)
    assert "give --prefix" in office.stderr
    found = spring(office, database_url, "--prefix", "OLD_")
    assert (found["imported"], found["left_running"], "run.id" in str(found["notes"])) == (4, 1, True)
    assert spring(office, database_url, "--prefix", "OLD_")["imported"] == 0

    for day in (DAY, NEXT_DAY):
        office.deliver(lines(1, 2, 3), day=day) if day == NEXT_DAY else office.deliver(lines(9))
    assert office.run(expect=3)["exit_code"] == "COMPLETED"
    shown = office.ask("show")
    assert (shown["context"], shown["written"]) == ({"spring_batch": old_systems.JAVA_MAP}, 2)
    assert shown["started_at"] == "2026-01-02T18:30:00Z"
    assert "left STARTED" in office.ask("show", day="2026-01-04")["message"]
    office.ask("restart", day=NEXT_DAY, expect=3)
    assert (office.run(day=NEXT_DAY)["written"], office.ids(NEXT_DAY)) == (3, [1, 2, 3])
    browser = Console(office).log_in()
    cells = browser.get("/api/v1/board?until=2026-01-04").json()["handlers"][0]["cells"]
    assert [cell["mark"] for cell in cells[-3:]] == ["done", "done", "failed"]
    assert [browser.get(path).status_code for path in ("/executions/1", "/runs/3", "/executions/4")] == [
        200
    ] * 3

    query(database_url, "UPDATE OLD_JOB_EXECUTION SET status = 'COMPLETED' WHERE job_execution_id = 3")
    assert spring(office, database_url, "--prefix", "OLD_")["imported"] == 1
    office.run(day="2026-01-04", expect=3)
    assert (office.reload()["written"], office.ids()) == (1, [9])


@pytest.mark.parametrize("database_kind", ["postgresql"])
def test_accounts_stay_apart_and_a_table_without_a_key_is_not_doubled(office, database_url):
    office.define("""
        columns = (Column(column.name, column.type) for column in table.columns)
        plain = Table("pay", MetaData(), Column("account", String(9)), *columns)
        pay = Job("pay", load(TableWriter(plain)), parameters=[BUSINESS_DATE, ACCOUNT])
    """)
    office.define(HANDLER.replace("poll=0.2", "accounts=['a', 'b']"), "handlers/pay.py")
    runs = (("COMPLETED", {"bizDate": DAY, "merchant": "a"}), ("FAILED", {"bizDate": DAY, "merchant": "b"}))
    old_systems.spring_batch(database_url, 6, "BATCH_", *runs)
    spring(office, database_url, expect=2)
    assert "--parameter OLD=NEW" in office.stderr
    assert spring(office, database_url, "--parameter", "merchant=account")["imported"] == 2
    assert "1 of 2 accounts done" in office.tminus("status")
    office.deliver(lines(1))
    assert "add --reload" in office.run("-p", "account=b", expect=2)["message"]
    assert office.ask("abandon", "-p", "account=b")["rows_removed"] == 0
    assert office.reload("-p", "account=b")["written"] == 1


@pytest.mark.parametrize("database_kind", ["postgresql", "mariadb"])
def test_a_live_schema_is_refused_even_beside_a_repository(each_office):
    old_systems.spring_batch((office := each_office).url, 5, "BATCH_", ("STARTED", {"bizDate": DAY}))
    for prefix, status in (("BATCH_", 2), ("OWN_", 0), ("BATCH_", 2)):
        office.settings["TMINUS_TABLE_PREFIX"] = prefix
        office.tminus("status", expect=status)
    assert "tminus import spring-batch" in office.stderr
    assert office.query("SELECT status FROM BATCH_JOB_EXECUTION") == [("STARTED",)]


@pytest.mark.parametrize(
    "text",
    ["2026-01-02", "20260102", "2026/01/02", "2026-01-02T00:00", "2026-01-01T16:00:00Z", "1767283200000"],
)
def test_spellings_of_a_business_date(text):
    assert business_date(text, ZoneInfo("Asia/Shanghai")) == date(2026, 1, 2)
