"""Times whole tminus processes, in turn with a baseline, on servers with their default durability.

Each load goes into a new database, and its count and sum are checked. Times are medians; memory is the
peak of any round. The exit status is 1 if a load was wrong or could not run; a missed target is only shown.
"""

import argparse
import os
import signal
import sys
import tempfile
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import median

from tests.bench.cases import CASES, MEMORY_TARGET, Bench
from tests.bench.fronts import FRONTS
from tests.bench.stopwatch import BenchError
from tests.support.databases import SERVERS
from tests.support.server import MissingProgram

_LINE = "{:<25}{:<11}{:<8}{:>11}{:>10}  {:<12}{:>8}{:>7}{:>8}{:>9}  {}"
_HEADER = (
    "case",
    "database",
    "through",
    "rows",
    "tminus s",
    "baseline",
    "s",
    "ratio",
    "target",
    "peak MB",
    "",
)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        help=f"of {', '.join(CASES)}; the default is all but large and full-table (20M rows)",
    )
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--on",
        action="append",
        choices=["sqlite", *SERVERS],
        help="the database for the cases that name none (postgresql); may be repeated",
    )
    parser.add_argument(
        "--through",
        action="append",
        choices=FRONTS,
        help="the interface, if not each in turn; may be repeated. Only the command has targets and rounds",
    )
    parser.add_argument("--data", type=Path, help="keep the generated files in this folder, for the next run")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases: {', '.join(unknown)}")
    if min(arguments.rows, arguments.rounds) < 1:
        parser.error("--rows and --rounds must be at least 1")
    return arguments


def run_case(name, database, arguments, cache):
    """Yields a line for each interface."""
    rows = CASES[name].rows or arguments.rows
    with nullcontext() if database == "sqlite" else SERVERS[database](durable=True) as server:
        for front in (each for each in arguments.through or FRONTS if each in CASES[name].fronts):
            case, rounds = (
                CASES[name] if front == "command" else replace(CASES[name], target=None, rounds=1),
                [],
            )
            for _ in range(case.rounds or arguments.rounds):
                rounds.append(case.round(Bench(server, cache, rows, FRONTS[front])))
                times = " against ".join(f"{timing.seconds:.2f} s" for timing in rounds[-1])
                print(f"{name} on {database} through {front}, round {len(rounds)}: {times}", file=sys.stderr)
            yield _LINE.format(name, database, front, f"{rows:,}", *summarise(case, rounds)).rstrip()


def summarise(case, rounds):
    seconds = median(ours.seconds for ours, _ in rounds)
    peak = max(ours.megabytes for ours, _ in rounds)
    missed = ["memory"] if peak > MEMORY_TARGET else []
    baseline = median(theirs.seconds for _, theirs in rounds)
    comparison = f"{baseline:.2f}", f"{seconds / baseline:.2f}", f"{case.target:.2f}" if case.target else ""
    if case.target and seconds / baseline > case.target:
        missed.append("time")
    verdict = f"MISSED: {', '.join(missed)}" if missed else "ok"
    return f"{seconds:.2f}", case.baseline, *comparison, f"{peak:.0f}", verdict


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are ended
    lines, failed = [_LINE.format(*_HEADER).rstrip()], False
    with tempfile.TemporaryDirectory(prefix="tminus-bench-") as scratch:
        cache = (arguments.data or Path(scratch)).resolve()
        for name in arguments.cases or [name for name in CASES if name not in ("large", "full-table")]:
            for database in (
                [CASES[name].database] if CASES[name].database else arguments.on or ["postgresql"]
            ):
                try:
                    lines.extend(run_case(name, database, arguments, cache))
                except (BenchError, MissingProgram) as error:
                    lines.append(f"{name:<25}{database:<11}FAILED: {error}")
                    failed = True
    print(*lines, f"{os.cpu_count()} cores; the memory target is {MEMORY_TARGET} MB.", sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
