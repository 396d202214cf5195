"""XXL-Job's executors against `serve`."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.office import DAY, NEXT_DAY
from tests.support.server import free_port
from tests.support.workspace import wait_until
from tests.web.console import Console
from tminus.xxljob.routing import choose

TOKEN = "a-token-of-our-own"


def open_console(office, **handlers):
    office.settings |= {"TMINUS_XXL_JOB__ACCESS_TOKEN": TOKEN, "TMINUS_WEB__PORT": str(free_port())}
    declared = [
        f'{name} = remote_handler("{name}", app="bank", handler="settle", zone="UTC", poll=0.2, {options})'
        for name, options in handlers.items()
    ]
    office.define("\n".join(declared), "handlers/remote.py")
    return Console(office)


@pytest.fixture
def start_executor(office):
    started = []

    def start(console, path="/xxl-job-admin/api/"):
        command = [
            sys.executable,
            Path(__file__).with_name("executor.py"),
            console.url + path,
            TOKEN,
            str(port := free_port()),
        ]
        started.append(process := subprocess.Popen(command, cwd=office.folder, stderr=subprocess.DEVNULL))
        wait_until(
            lambda: any(
                f":{port}/" in address for (address,) in office.query("SELECT address FROM tminus_executor")
            )
        )
        process.port, process.gate = port, office.folder / f"gate{port}"
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


def message_of(office, state):
    wait_until(lambda: office.run_states()[-1] == state)
    return office.query("SELECT message FROM tminus_run ORDER BY id")[-1][0]


def test_an_executor_runs_logs_fails_is_killed_and_times_out(office, start_executor):
    console = open_console(office, settle="""parameter='{"day":"{date:%Y%m%d}"}'""", slow="timeout=1")
    office.ask("trigger", name="settle")
    assert "no executor of bank is registered" in message_of(office, "WAITING")
    executor = start_executor(console)
    message_of(office, "COMPLETED")
    assert office.notes() == [f'began {{"day":"20260102"}} 0/1 {executor.port}']
    wait_until(lambda: "the executor&#39;s own &lt;line&gt;" in console.log_in().get("/runs/1").text)
    assert office.run(name="settle", expect=3)["status"] == "REFUSED"
    assert "no luck" in office.run("-p", "parameter=fail", name="settle", expect=1)["message"]

    executor.gate.touch()
    office.ask("trigger", name="settle", day=NEXT_DAY)
    wait_until(lambda: len(office.notes()) == 3)
    office.ask("kill", name="settle", day=NEXT_DAY)
    wait_until(lambda: office.notes()[-1] == "cancelled")
    office.ask("trigger", name="slow")
    assert message_of(office, "FAILED") == "timed out after 1 s"
    wait_until(lambda: office.notes().count("cancelled") == 2)


def test_a_broadcast_outlives_the_service_and_retries_only_a_dead_executors_shard(office, start_executor):
    office.settings["TMINUS_XXL_JOB__DEAD_SECONDS"] = "11"  # pyxxl registers every 10
    console = open_console(
        office, settle="parameter='x', route='sharding_broadcast', retries=1, retry_delay=0.1"
    )
    first, second = sorted(
        (start_executor(console, path) for path in ("/api/", "/xxl-job-admin/api/")),
        key=lambda each: each.port,
    )
    first.gate.touch(), second.gate.touch()
    office.ask("trigger", name="settle")
    wait_until(lambda: len(office.notes()) == 2)
    office.finish(console.service.send("SIGTERM"))
    second.kill()
    office.serve()
    first.gate.unlink()
    message_of(office, "COMPLETED")
    assert sorted(office.notes()[:2]) == [f"began x 0/2 {first.port}", f"began x 1/2 {second.port}"]
    assert office.notes()[2:] == [f"began x 1/2 {first.port}"]
    assert "has vanished" in office.tminus("logs", "settle", "--date", DAY)


class _Silent(BaseHTTPRequestHandler):
    """Answers as a Java executor does, with the server's `key` for the content, and never calls back."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked[self.path] = asked, self.headers["XXL-JOB-ACCESS-TOKEN"]
        first = asked.get("fromLineNum")
        content = {
            self.server.key: {"fromLineNum": first, "toLineNum": 2, "logContent": "one\ntwo\n" * (first == 1)}
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/html;charset=UTF-8")
        self.end_headers()
        self.wfile.write(json.dumps({"code": 200} | (content if first else {})).encode())

    def log_message(self, *_parts):
        pass


@pytest.mark.parametrize("key", ["content", "data"], ids=["2.3", "3.3"])
def test_an_executor_that_never_calls_back_fails_its_run_and_a_late_success_counts(office, key):
    office.settings["TMINUS_XXL_JOB__DEAD_SECONDS"] = "1.5"
    with ThreadingHTTPServer(("127.0.0.1", 0), _Silent) as server:
        server.key, server.asked = key, {}
        threading.Thread(target=server.serve_forever, daemon=True).start()
        console = open_console(
            office, settle=f"job_id=7, addresses=['http://127.0.0.1:{server.server_port}']"
        )
        assert "has never called back" in office.run(name="settle", expect=1)["message"]
        server.shutdown()
    (run, token), (log, _) = server.asked["/run"], server.asked["/log"]
    assert (run["jobId"], run["glueType"], "glueUpdatetime" in run, token) == (7, "BEAN", True, TOKEN)
    assert (log["logId"], log["logDateTim"]) == (run["logId"], run["logDateTime"])
    lines = [
        json.loads(line)["event"]
        for line in office.tminus("logs", "settle", "--date", DAY, "--json").splitlines()
    ]
    assert [line for line in lines if line in ("one", "two")] == ["one", "two"]

    def post(verb, body, token=TOKEN):
        return console.stranger.post(
            f"/api/{verb}", json=body, headers={"XXL-JOB-ACCESS-TOKEN": token}
        ).json()["code"]

    late = [{"logId": run["logId"], "logDateTim": 1, "handleCode": 200}] * 2
    assert [post("callback", late), post("callback", late, "default_token"), post("callback", {})] == [
        200,
        500,
        500,
    ]
    assert office.run_states() == ["FAILED"]
    assert office.run(name="settle")["status"] == "COMPLETED"
    assert office.query("SELECT code FROM tminus_call") == [(200,)]
    office.define("@handler('settle')\ndef rewritten(run):\n    note('again')", "handlers/remote.py")
    assert (office.run(name="settle", expect=3)["status"], office.notes()) == ("REFUSED", [])
    named = {"registryGroup": "EXECUTOR", "registryKey": "bank", "registryValue": "http://127.0.0.1:1/"}
    assert [post("registry", named), post("registry", named | {"registryValue": "file:///"})] == [200, 500]
    assert post("registryRemove", named) == 200
    assert office.query("SELECT * FROM tminus_executor") == []


@pytest.mark.parametrize("token", ["", " ", "default_token"])
def test_a_token_that_anyone_knows_is_refused(office, token):
    office.settings["TMINUS_XXL_JOB__ACCESS_TOKEN"] = token
    office.tminus("serve", expect=2)
    assert "lets anyone in" in office.stderr


@pytest.mark.parametrize(
    ("route", "used", "expected"),
    [
        ("first", "", "a"),
        ("last", "", "c"),
        ("round", "", "a"),
        ("round", "ba", "c"),
        ("round", "cb", "a"),
        ("least_frequently_used", "bacca", "b"),
        ("least_recently_used", "bacb", "c"),
        ("least_recently_used", "ac", "b"),
        ("failover", "", "b"),
        ("busyover", "", "c"),
        ("sharding_broadcast", "", "abc"),
    ],
)
def test_routes(route, used, expected):
    passing = {("b", "beat"), ("c", "beat"), ("c", "idleBeat")}
    assert choose(route, list("abc"), 1, list(used), lambda *asked: asked in passing) == list(expected)


def test_random_spreads_and_a_hash_moves_only_the_jobs_of_an_executor_that_left():
    assert {choose("random", list("abc"), 1, [], None)[0] for _ in range(200)} == set("abc")
    before, after = (
        [choose("consistent_hash", list(each), job, [], None)[0] for job in range(60)]
        for each in ("abc", "ab")
    )
    assert set(before) == set("abc")
    assert all(old in (new, "c") for old, new in zip(before, after, strict=True))
