"""Measures a real `tminus serve`: how punctual it is, how it takes a burst, and what it costs when idle."""

import argparse
import math
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from tests.support.databases import SERVERS
from tests.support.sql import query
from tests.support.workspace import TMINUS, environment, wait_until

_HANDLER = """
@handler("h{number}", cron="{cron}", zone="UTC")
def h{number}(run):
    late = time.time() - run.planned_at.timestamp()
    with open("notes", "a") as notes:
        notes.write(f"{{late}}\\n")
"""
_PER_FILE = 10
_IDLE_SECONDS = 30


@contextmanager
def service(server, crons):
    with tempfile.TemporaryDirectory(prefix="tminus-bench-") as name:
        folder = Path(name)
        (folder / "handlers").mkdir()
        for number, cron in enumerate(crons):
            with (folder / f"handlers/part{number // _PER_FILE}.py").open("a") as file:
                file.write("import time\nfrom tminus import handler\n" * (number % _PER_FILE == 0))
                file.write(_HANDLER.format(number=number, cron=cron))
        url, log = server.new_database() if server else f"sqlite:///{folder}/bench.db", folder / "log"
        with log.open("w") as errors:
            settings = environment(TMINUS_DATABASE_URL=url)
            process = subprocess.Popen([TMINUS, "serve"], cwd=folder, env=settings, stderr=errors)
        try:
            wait_until(lambda: '"serving"' in log.read_text())
            yield folder, url, process.pid
        finally:
            process.terminate()
            process.wait()


def delays(folder):
    return [float(line) for line in (folder / "notes").read_text().split()]


def punctuality(server, arguments):
    with service(server, ["* * * * * ?"]) as (folder, _url, _pid):
        time.sleep(arguments.fires + 2)
        found = sorted(delays(folder)[1:])  # the first may have been planned during the start
    median, p99 = (found[math.ceil(share * len(found)) - 1] * 1000 for share in (0.5, 0.99))
    return f"{len(found)} fires: median {median:.0f} ms, p99 {p99:.0f} ms (target 250)"


def burst(server, arguments):
    due = (datetime.now(UTC) + timedelta(seconds=8 + arguments.handlers / 500)).replace(microsecond=0)
    with service(server, [f"{due:%S %M %H} * * ?"] * arguments.handlers) as (folder, url, _pid):
        while True:
            time.sleep(2)
            [(count, last)] = query(
                url, "SELECT count(*), max(ended_at) FROM tminus_run WHERE state = 'COMPLETED'"
            )
            if count == arguments.handlers or datetime.now(UTC) - due > timedelta(seconds=arguments.handlers):
                break
        assert len(delays(folder)) == arguments.handlers, "a run was lost or doubled"
    seconds = (datetime.fromisoformat(str(last)).replace(tzinfo=UTC) - due).total_seconds()
    return f"{count:,} handlers due in one second: the last ended after {seconds:.1f} s (target 30 for 1,000)"


def idle(server, arguments):
    hour = (datetime.now(UTC).hour + 12) % 24
    crons = [f"{number % 60} {number // 60 % 60} {hour} * * ?" for number in range(arguments.handlers)]
    with service(server, crons) as (_folder, _url, pid):
        time.sleep(10)
        before = sum(map(cpu_seconds, family(pid)))
        time.sleep(_IDLE_SECONDS)
        share = (sum(map(cpu_seconds, family(pid))) - before) / _IDLE_SECONDS
        proportional, resident = (
            sum(megabytes(each, kind) for each in family(pid)) for kind in ("Pss", "Rss")
        )
    memory = f"{proportional:.0f} MB PSS, {resident:.0f} MB RSS (target 200)"
    return f"{arguments.handlers:,} handlers, all processes: {memory}, {share:.1%} of a core"


def family(pid):
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += [each for child in children.read_text().split() for each in family(int(child))]
    return found


def cpu_seconds(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


def megabytes(pid, kind):
    return int(Path(f"/proc/{pid}/smaps_rollup").read_text().split(f"\n{kind}:")[1].split()[0]) * 1024 / 1e6


def main():
    cases = {case.__name__: case for case in (punctuality, burst, idle)}
    parser = argparse.ArgumentParser(prog="python -m tests.bench.scheduler", description=__doc__)
    parser.add_argument("cases", nargs="*", choices=cases)
    parser.add_argument("--on", action="append", choices=["sqlite", *SERVERS], help="may be repeated")
    parser.add_argument("--handlers", type=int, default=1000)
    parser.add_argument("--fires", type=int, default=120)
    arguments = parser.parse_args()
    for database in arguments.on or ["sqlite", "postgresql"]:
        with ExitStack() as stack:
            server = None if database == "sqlite" else stack.enter_context(SERVERS[database](durable=True))
            for name in arguments.cases or cases:
                print(f"{name:<13}{database:<12}{cases[name](server, arguments)}", flush=True)


if __name__ == "__main__":
    main()
