"""The same work through Python and HTTP, against the command line; and how quickly commands start."""

import re
import sys
import time

import httpx

from tests.bench.stopwatch import BenchError, Timing, measure
from tests.bench.workers import running
from tests.support.workspace import TMINUS, environment

_SCRIPT = """
import sys
from jobs.settlement import settlement
from tminus import Launcher
with Launcher() as launcher:
    launcher.run(settlement, {"date": sys.argv[-1]})
"""
_STARTS = 9


def from_python(bench):
    return bench.ours(bench.day(), program=(sys.executable, "-c", _SCRIPT)), bench.ours(bench.day())


def over_http(bench):
    """From the request to the answer that says COMPLETED."""
    day = bench.day()
    with bench.site() as site:
        settings = {"TMINUS_DATABASE_URL": site.url, "TMINUS_WEB__PORT": "0"}
        settings["TMINUS_SOURCES__BANK__URL"] = day.folder.as_uri()
        with running(site, settings, "service", ["serve"], '"console"') as log:
            address = re.search(r'"url": "(.*?)"', log.read_text())[1]
            headers = {"Authorization": f"Bearer {site.token()}"}
            with httpx.Client(
                base_url=f"{address}/api/v1", headers=headers, trust_env=False, timeout=60
            ) as api:
                api.get("/handlers").raise_for_status()
                began = time.perf_counter()
                [run] = api.post("/runs", json={"name": "settlement", "date": str(day.date)}).json()
                while not (run := api.get(f"/runs/{run['run_id']}").json())["ended_at"]:
                    time.sleep(min(0.02 + (time.perf_counter() - began) / 20, 0.2))
                ours = Timing(time.perf_counter() - began, 0)
        if run["status"] != "COMPLETED":
            raise BenchError(f"the run ended as {run['status']}")
        site.check_table(day)
    return ours, bench.ours(day)


def start(words, bench):
    """The best of several, as they are short."""
    with bench.site() as site:
        options = {"cwd": site.folder, "env": environment(TMINUS_DATABASE_URL=site.url)}
        commands = [TMINUS, *words], [sys.executable, "-c", "import typer"]
        rounds = [[measure(command, **options) for command in commands] for _ in range(_STARTS)]
    return tuple(min(timings, key=lambda timing: timing.seconds) for timings in zip(*rounds, strict=True))
