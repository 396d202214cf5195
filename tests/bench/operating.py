"""What an operator does around a load, each against that load; and how quickly commands start."""

import sys

from tests.bench.stopwatch import BenchError, measure
from tests.support.sql import query
from tests.support.workspace import TMINUS, environment

_STARTS = 9
_LATEST = "SELECT max(job_execution_id) FROM tminus_execution"


def dry_run(bench):
    with bench.site() as site:
        ours = site.run(bench.day(), "--dry-run")
        if query(site.url, "SELECT 1 FROM settlement LIMIT 1"):
            raise BenchError("the dry run has left rows")
    return ours, bench.ours(bench.day())


def after_a_load(wanted, bench):
    """0.1% of its rows are rejects. `wanted` is show, export or apply."""
    day = bench.day(bad=0.001)
    with bench.site() as site:
        baseline, file = site.load(day, "-p", f"skip_limit={bench.rows}"), site.folder / "rejects.csv"
        [(number,)] = query(site.url, _LATEST)
        timings = {"show": site.ask("show", number), "export": site.ask("rejects", number, "--export", file)}
        file.write_bytes(file.read_bytes().replace(b"12.x0", b"0.00"))
        timings["apply"] = site.ask("rejects", number, "--apply", file, "--reason", "benchmark")
        if site.counts(day)["written"] != bench.rows:
            raise BenchError("not every mended row is loaded")
    return timings[wanted], baseline


def start(words, bench):
    """The best of several, as they are short."""
    with bench.site() as site:
        options = {"cwd": site.folder, "env": environment(TMINUS_DATABASE_URL=site.url)}
        commands = [TMINUS, *words], [sys.executable, "-c", "import typer"]
        rounds = [[measure(command, **options) for command in commands] for _ in range(_STARTS)]
    return tuple(min(timings, key=lambda timing: timing.seconds) for timings in zip(*rounds, strict=True))
