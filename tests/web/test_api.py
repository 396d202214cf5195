"""What the API does to a real service."""

import json
import re
import socket
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx

from tests.support.office import DAY, NEXT_DAY, Office, lines
from tests.support.workspace import wait_until
from tests.web.console import HANDLER, Console, csrf_in
from tminus import Job, Launcher, Tasklet
from tminus.steps import Fail


def ends_as(api, queued, state):
    [run] = queued.raise_for_status().json()
    wait_until(lambda: api.get(f"/runs/{run['run_id']}").json()["status"] == state)
    return api.get(f"/runs/{run['run_id']}").json()


def test_a_date_is_run_reloaded_killed_restarted_and_abandoned(each_office):
    (office := each_office).define("pay = Job('pay', load())")
    office.define(HANDLER, "handlers/pay.py")
    office.deliver(lines(1, 2, 3))
    api = (console := Console(office)).api()
    asked = {"name": "pay", "date": DAY}
    ends_as(api, api.post("/runs", json=asked), "COMPLETED")
    assert api.post("/plans", json=asked).json() == [
        {"business_date": DAY, "runs": 1, "complete": 1, "rows": 3, "mended": 0}
    ]
    assert api.post("/runs", json=asked | {"reload": True}).status_code == 400
    office.deliver("id,amount,memo\n4,bad,\n")
    ends_as(api, api.post("/runs", json=asked | {"reload": True, "reason": "corrected"}), "FAILED")
    assert api.get(f"/board?until={DAY}").json()["troubles"][0]["has_failed_reload"]
    office.deliver(lines(4))
    ends_as(api, api.post("/runs", json=asked | {"reload": True, "reason": "corrected"}), "COMPLETED")
    assert office.ids() == [4]
    seconds = datetime.fromisoformat(DAY).replace(tzinfo=UTC).timestamp()
    gauges = dict(line.rsplit(" ", 1) for line in console.api(prefix="").get("/metrics").text.splitlines())
    assert float(gauges['tminus_last_completed_business_date_seconds{handler="pay"}']) == seconds

    asked["date"] = NEXT_DAY
    waiting = ends_as(api, api.post("/runs", json=asked), "WAITING")
    assert api.post(f"/runs/{waiting['run_id']}/kill").json()["status"] == "KILLED"
    office.deliver(lines(1, 2, 3, 4) + "5,bad,\n", day=NEXT_DAY)
    [failed] = ends_as(api, api.post("/runs", json=asked), "FAILED")["executions"]
    [trouble] = api.get("/board").json()["troubles"]
    assert (trouble["business_date"], trouble["mark"], "a.csv:6" in trouble["cause"]) == (
        NEXT_DAY,
        "failed",
        True,
    )
    [again] = ends_as(api, api.post(f"/executions/{failed['execution_id']}/restart"), "FAILED")["executions"]
    abandoned = api.post(f"/executions/{again['execution_id']}/abandon", json={"remove_rows": True}).json()
    assert (abandoned["rows_removed"], office.ids(NEXT_DAY), api.get("/board").json()["troubles"]) == (
        4,
        [],
        [],
    )

    trail = [
        (each["done_by"], each["action"], each["business_date"]) for each in api.get("/audit?name=pay").json()
    ]
    assert trail[::-1] == [
        *(("ops (API)", action, DAY) for action in ("run", "reload", "reload")),
        *(("ops (API)", action, NEXT_DAY) for action in ("run", "kill", "run", "run", "abandon")),
    ]


def test_an_override_fires_survives_an_edit_and_can_be_put_back(office):
    source = "@handler('tick', cron='0 * * 1 1 ? 2099', zone='UTC')\ndef tick(run):\n    note('tick')\n"
    office.define(source, "handlers/tick.py")
    api = (console := Console(office)).api()
    for wrong in ("0 0 1 * * ?", "nonsense", "* * * * * ? 2020"):
        assert api.put("/handlers/tick/schedule", json={"cron": wrong}).status_code == 400
    found = api.put("/handlers/tick/schedule", json={"cron": "* * * * * ?", "reason": "now"}).json()
    assert (found["cron"], found["overridden"]) == ("* * * * * ?", "set by ops (API): now")
    wait_until(office.notes)
    office.define(
        source.replace("'UTC'", "'UTC', retries=1").replace("note('tick')", "note('new')"), "handlers/tick.py"
    )
    wait_until(lambda: 'retries":1' in office.query("SELECT schedule FROM tminus_handler")[0][0])
    assert "set by ops" in office.tminus("status")
    assert "The schedule is overridden" in console.log_in().get("/handlers/tick").text
    found = api.put("/handlers/tick/schedule", json={"cron": None}).json()
    assert (found["overridden"], found["next_fire"][:4]) == (None, "2099")


def test_the_grid_knows_holidays_accounts_and_late_dates(office):
    start = datetime.now(UTC).date() - timedelta(8)
    office.define(
        f"""
        @handler("bills", cron="0 0 1 * * ?", zone="UTC", calendar="XECB", accounts=["a", "b"],
                 deadline="01:01", start="{start}")
        def bills(run):
            if run.parameters["account"] == "b":
                raise NotYet("b is not there")
        """,
        "handlers/bills.py",
    )
    api = Console(office).api()
    wait_until(lambda: set(office.run_states()) == {"WAITING", "COMPLETED"})
    office.query("UPDATE tminus_duty SET due_by = planned_at WHERE member = 'account=b'")
    cells = {cell["mark"]: cell for cell in api.get("/board").json()["handlers"][0]["cells"]}
    cell = cells["late"]
    assert ("holiday" in cells, cell["cause"], cell["done"], cell["total"]) == (True, "b is not there", 1, 2)
    duties = api.get(f"/handlers/bills/dates/{cell['business_date']}").json()["duties"]
    assert [(each["label"], each["state"]) for each in duties] == [("b", "WAITING"), ("a", "COMPLETED")]


def test_an_execution_from_python_shows_like_any_other(office):
    with Launcher(office.folder, database_url=office.url) as launcher:
        for day in (DAY, NEXT_DAY):
            launcher.run(Job("script", Tasklet("one", lambda step: None)), {"date": day})
    console = Console(office, ops=("admin", "scr*"))
    api = console.api()
    assert [each["execution_id"] for each in api.get("/executions?limit=1&before=2").json()] == [1]
    assert [
        each["execution_id"] for each in api.get(f"/executions?date={NEXT_DAY}&status=COMPLETED").json()
    ] == [2]
    assert "script" in console.log_in().get("/executions/1").text
    assert [each["action"] for each in api.get("/audit").json()] == ["load", "load"]
    assert "/api/v1/runs" in api.get("/openapi.json").json()["paths"]


def test_failures_show_without_a_run_a_date_or_a_usual_exit_code(office):
    office.define("""
        def fail(step):
            raise TminusError("no luck")
        pay, undated = Job("pay", load()), Job("undated", Tasklet("one", fail), parameters=[])
    """)
    office.run(name="undated", day=None, expect=1)
    with Launcher(office.folder, database_url=office.url) as launcher:
        odd = Job("pay", Tasklet("one", lambda step: None).on({"*": Fail("BAD TOTALS")}))
        launcher.run(odd, {"date": DAY}, check=False)
    browser = Console(office).log_in()
    board = browser.get(f"/api/v1/board?until={DAY}").json()
    assert [(each["name"], each["mark"]) for each in board["troubles"]] == [("pay", "failed")]
    assert "no luck" in browser.get(f"/?until={DAY}").text
    page = browser.get(f"/handlers/pay/dates/{DAY}", follow_redirects=True).text
    assert '<use href="#failed"/></svg>BAD TOTALS' in page


def test_health_follows_the_database(nursery, postgres, tmp_path):
    with closing(Office(nursery, tmp_path / "office", postgres.new_database())) as office:
        console = Console(office)
        assert console.stranger.get("/healthz").json() == {"scheduler": True, "database": True}
        postgres.stop()
        try:
            answer = console.stranger.get("/healthz")
            assert (answer.status_code, answer.json()["database"]) == (503, False)
            assert console.api().get("/runs").json() == {"error": "the database does not answer"}
        finally:
            postgres.start()
        wait_until(lambda: console.stranger.get("/healthz").status_code == 200)


def test_the_demo_serves_a_month_behind_a_random_password(office):
    demo = office.start("demo", "--serve")
    wait_until(lambda: demo.poll() is not None or '"console"' in demo.output["stderr"], 80)
    password = re.search("password: (.*)", demo.output["stdout"])[1]
    with httpx.Client(
        base_url=re.search(r'"url": "(.*?)"', demo.output["stderr"])[1], trust_env=False
    ) as client:
        client.post(
            "/login", data={"csrf": csrf_in(client.get("/login")), "name": "demo", "password": password}
        )
        marks = {
            cell["mark"] for each in client.get("/api/v1/board").json()["handlers"] for cell in each["cells"]
        }
    assert marks >= {"done", "failed", "breaks", "rejects", "waiting", "holiday"}
    office.finish(demo.send("SIGTERM"))


def test_a_port_that_is_taken_stops_no_run(office):
    office.deliver(lines(1))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        office.settings["TMINUS_WEB__PORT"] = str(taken.getsockname()[1])
        service = office.serve()
        office.ask("trigger")
        wait_until(lambda: office.run_states() == ["COMPLETED"])
    service.poll()
    assert "there is no console" in service.output["stderr"]


def test_the_api_speaks_of_its_own_fields(office):
    office.define(HANDLER, "handlers/pay.py")
    office.deliver(lines(1) + "2,bad,\n")
    office.run("-p", "skip_limit=1")
    office.run(day=NEXT_DAY, expect=4)
    api = Console(office).api()
    asked = {"name": "pay", "from": DAY, "to": NEXT_DAY}
    assert [each["business_date"] for each in api.post("/plans", json=asked).json()] == [DAY, NEXT_DAY]
    assert (
        api.post("/runs", json=asked | {"reload": True}).json()["error"].startswith('"reload" needs "reason"')
    )
    for query, numbers in {"status=waiting": [2], "date=20260102": [1], "date=T-1": []}.items():
        assert [each["execution_id"] for each in api.get(f"/executions?{query}").json()] == numbers
    assert [api.get(f"/runs?{query}").status_code for query in ("status=bogus", "nam=pay")] == [400, 400]
    assert "did you mean 'pay'" in api.post("/runs", json={"name": "pai"}).text
    assert "not JSON" in api.post("/runs", content="{x", headers={"Content-Type": "application/json"}).text
    slip = api.post("/runs", json=asked | {"parameters": {"skiplimit": 1}})
    assert (slip.status_code, "did you mean 'skip_limit'" in slip.text) == (400, True)
    dismissed = [
        api.post("/executions/1/rejects/dismiss", json={"ids": ids, "reason": "x"})
        for ids in ([9], "all", ["all"])
    ]
    assert [each.status_code for each in dismissed] == [400, 200, 409]
    assert office.ask("rejects") == []


def test_a_dry_run_and_mended_rejects_read_as_on_the_command_line(office):
    office.define(HANDLER, "handlers/pay.py")
    office.define(
        "import time\nslow = handler('slow', timeout=0.5)(lambda run: time.sleep(600))", "handlers/slow.py"
    )
    office.deliver(lines(1) + "2,bad,\n3,worse,\n")
    api, asked = (
        (console := Console(office)).api(),
        {"name": "pay", "date": DAY, "parameters": {"skip_limit": 2}},
    )
    assert "took over 0.5 s" in api.post("/dry-runs", json={"name": "slow", "date": DAY}).json()["error"]
    [line] = api.post("/dry-runs", json=asked).json()
    assert line == office.ask("run", "--dry-run", "-p", "skip_limit=2")
    assert ([row["line"] for row in line["bad_rows"]], api.get("/executions").json()) == ([3, 4], [])
    assert (
        'the parameter "skip_limit"'
        in api.post("/dry-runs", json=asked | {"parameters": {}}).json()[0]["message"]
    )

    def apply(content, **reason):
        return api.post("/executions/1/rejects/apply", files={"file": ("x.csv", content)}, data=reason)

    unreadable = {"content": b"no form", "headers": {"Content-Type": "multipart/form-data"}}
    assert console.stranger.post("/api/v1/executions/1/rejects/apply", **unreadable).status_code == 401
    office.run("-p", "skip_limit=2")
    edited = api.get("/executions/1/rejects.csv").content.replace(b"2,bad", b"2,2.00").replace(b"3,wo", b"3,")
    assert apply(edited).json()["error"].startswith('applying needs "reason"')
    assert (apply(b"\xff", reason="x").status_code, office.ids()) == (400, [1])
    mended = apply(edited, reason="by mail").json()
    assert (mended["written"], [row["line"] for row in mended["still_bad"]], office.ids()) == (1, [4], [1, 2])
    assert "1 rows were mended" in console.log_in().get(f"/handlers/pay/confirm?date={DAY}&reload=true").text


def test_status_and_runs_read_as_on_the_command_line(office):
    office.define("pay, other = Job('pay', load()), Job('other', load())")
    office.define(HANDLER, "handlers/pay.py")
    office.deliver(lines(1))
    office.run()
    api = (console := Console(office, ops=("viewer", "*"), narrow=("viewer", "oth*"))).api()
    assert api.get("/status").json() == json.loads(office.tminus("status", "--json"))
    assert api.get("/status?name=pay&limit=1").json() == office.ask("status", "--limit", "1", day=None)
    assert api.get("/runs?name=pay").json() == office.ask("runs", day=None)
    assert all("did you mean 'pay'" in api.get(f"/{path}?name=pai").text for path in ("status", "runs"))
    assert [console.api("narrow").get(f"/runs?name={name}").json() for name in ("pay", "pai", "other")] == [
        []
    ] * 3
