"""The interfaces. Each times the work that some words of a command line stand for."""

import re
import shutil
import sys
import time
from pathlib import Path

import httpx

from tests.bench.stopwatch import BenchError, Timing, measure
from tests.bench.words import parse
from tests.bench.workers import running
from tests.support.workspace import TMINUS, environment


def by_command(site, words, settings):
    return measure([TMINUS, *words], cwd=site.folder, env=environment(**settings))


def by_python(site, words, settings):
    for name in ("by_python.py", "words.py"):
        shutil.copy(Path(__file__).with_name(name), site.folder)
    return measure([sys.executable, "by_python.py", *words], cwd=site.folder, env=environment(**settings))


def by_http(site, words, settings):
    """From the request to the answer that says it is done. The service is up, and its memory not measured."""
    headers = {"Authorization": f"Bearer {site.token}"}
    settings = settings | {"TMINUS_WEB__PORT": "0", "TMINUS_STATE_DIR": ".tminus"}
    with running(site, settings, "service", ["serve"], '"console"') as log:
        url = re.search(r'"url": "(.*?)"', log.read_text())[1] + "/api/v1"
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=3600) as api:
            api.get("/handlers").raise_for_status()
            began = time.perf_counter()
            try:
                _ask(api, parse(words))
            except httpx.HTTPStatusError as error:
                raise BenchError(error.response.text) from None
            return Timing(time.perf_counter() - began, 0)


def _ask(api, asked):
    execution = f"/executions/{asked.name}"
    if asked.verb == "run":
        if (run := _run(api, asked))["status"] != "COMPLETED":
            raise BenchError(f"the run ended as {run['status']}: {run['message']}")
    elif asked.verb == "show":
        api.get(execution).raise_for_status()
    elif asked.export:
        Path(asked.export).write_bytes(api.get(f"{execution}/rejects.csv").raise_for_status().content)
    else:
        form = {"files": {"file": Path(asked.apply).read_bytes()}, "data": {"reason": asked.reason}}
        api.post(f"{execution}/rejects/apply", **form).raise_for_status()


def _run(api, asked):
    body = {name: getattr(asked, name) for name in ("name", "date", "parameters", "reload", "reason")}
    began = time.perf_counter()
    [run] = api.post("/dry-runs" if asked.dry_run else "/runs", json=body).raise_for_status().json()
    while run["status"] in ("QUEUED", "RUNNING"):
        time.sleep(min(0.02 + (time.perf_counter() - began) / 20, 0.2))
        run = api.get(f"/runs/{run['run_id']}").json()
    return run


FRONTS = {"command": by_command, "python": by_python, "http": by_http}
