"""Loads through a service, Redis and workers. Their memory is not measured."""

import subprocess
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime

from tests.bench.stopwatch import BenchError, Timing
from tests.support.brokers import Redis
from tests.support.sql import query
from tests.support.workspace import TMINUS, environment, wait_until

_HEAVY_JOB = """
from jobs.settlement import files, settlement_table
from tminus import *
from tminus.steps import *

def think(item):
    sum(number * number for number in range(8000))
    return item

step = ChunkStep("load", reader=MultiFileReader(files), processor=think, writer=TableWriter(settlement_table))
heavy = Job("heavy", PartitionedStep("all", step, by=ByFile(files)))
"""


@contextmanager
def running(site, settings, name, words, ready):
    log = site.folder / f"{name}.log"
    with log.open("w") as errors:
        own = environment(**{"TMINUS_STATE_DIR": name} | settings)
        process = subprocess.Popen([TMINUS, *words], cwd=site.folder, env=own, stderr=errors)
    try:
        wait_until(lambda: ready in log.read_text())
        yield log
    finally:
        process.terminate()
        process.wait()


def _through_workers(bench, job, count):
    """From the start of `tminus trigger` to the run's end. A worker has one slot and its own files."""
    day = bench.day()
    with bench.site() as site, Redis() as broker, ExitStack() as stack:
        (site.folder / "jobs/heavy.py").write_text(_HEAVY_JOB)
        settings = {"TMINUS_DATABASE_URL": site.url, "TMINUS_BROKER_URL": broker.url, "TMINUS_WEB__PORT": "0"}
        settings["TMINUS_SOURCES__BANK__URL"] = day.folder.as_uri()
        stack.enter_context(running(site, settings, "service", ["serve"], '"serving"'))
        for number in range(count):
            stack.enter_context(
                running(site, settings, f"worker{number}", ["worker", "--concurrency", "1"], '"working"')
            )
        began = datetime.now(UTC).replace(tzinfo=None)
        command = [TMINUS, "trigger", job, "--date", str(day.date)]
        subprocess.run(command, cwd=site.folder, env=environment(**settings), check=True, capture_output=True)
        ended = "SELECT state, ended_at FROM tminus_run WHERE is_served AND ended_at IS NOT NULL"
        [(state, end)] = wait_until(lambda: time.sleep(0.5) or query(site.url, ended), 3600)
        if state != "COMPLETED":
            raise BenchError(f"the run ended as {state}")
        site.check_table(day)
        return Timing((end - began).total_seconds(), 0)


def against_local(bench):
    return _through_workers(bench, "settlement", 1), bench.ours(bench.day())


def two_against_one(bench):
    return _through_workers(bench, "heavy", 2), _through_workers(bench, "heavy", 1)
