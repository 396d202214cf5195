"""What is measured. One round of a case gives our timing and that of its baseline."""

import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.bench import distance, features, native, operating, presets, reconciling, shapes, workers
from tests.bench.data import make_day
from tests.bench.fronts import FRONTS, by_command
from tests.bench.site import new_site
from tests.bench.stopwatch import BenchError, measure
from tests.support.sshd import Sshd
from tests.support.workspace import environment
from tminus.presets import PRESETS

MEMORY_TARGET = 300  # MB a process
_CHUNK = 5000


@dataclass(frozen=True)
class Bench:
    server: object  # None for SQLite
    cache: Path
    rows: int
    front: Callable = by_command

    def day(self, **options):
        return make_day(self.cache, self.rows, **options)

    def day_of(self, rows):
        return make_day(self.cache, rows)

    def site(self):
        return new_site(self.server, self.cache, self.front)

    def ours(self, day, *arguments, **options):
        with self.site() as site:
            return site.load(day, *arguments, **options)


def against_native(bench):
    return shapes.compare(bench, bench.day())


def with_local_infile(bench):
    bench.server.set_local_infile(True)
    return against_native(bench)


def over_sftp(bench):
    day = bench.day()
    with Sshd() as sshd:
        with bench.site() as site:
            baseline = native.fetch_and_load(site, day, sshd)
        return bench.ours(day, source=sshd.environment(day.folder)), baseline


def dirty(bench):
    baseline = bench.ours(bench.day())
    return bench.ours(bench.day(duplicates=0.01, bad=0.001), "-p", f"skip_limit={bench.rows}"), baseline


def resume(bench):
    day, most = bench.day(), bench.rows * 9 // 10
    baseline = bench.ours(day)

    def interrupted(site, words, settings):
        # With -P, the files beside the script cannot hide the standard library's.
        command = [sys.executable, "-P", Path(__file__).with_name("interrupted.py"), str(most), *words]
        measure(command, -signal.SIGKILL, cwd=site.folder, env=environment(**settings))

    with bench.site() as site:
        site.run(day, front=interrupted)
        if not most - _CHUNK <= (read := site.counts(day)["read"]) <= most:
            raise BenchError(f"the first attempt was to commit {most} rows, but committed {read}")
        return site.load(day), baseline


def reload(bench):
    first, corrected = bench.day(), bench.day(seed=2)
    with bench.site() as site:
        baseline = site.load(first)
        return site.load(corrected, "--reload", "--reason", "benchmark"), baseline


@dataclass(frozen=True)
class Case:
    round: Callable
    baseline: str
    target: float | None  # the most that our time may be, as a multiple of the baseline's
    database: str | None = None  # None: those given with --on
    rows: int | None = None  # None: as given with --rows
    rounds: int | None = None
    fronts: tuple = tuple(FRONTS)


_ONE_WAY = {"fronts": ("command",)}


def _features(round_, targets, baseline=r"psql \copy", rows=None):
    """Those without a target get one round."""
    return {
        job: Case(partial(round_, job), baseline, target, "postgresql", rows, None if target else 1)
        for job, target in targets.items()
    }


CASES = {
    "postgresql": Case(against_native, r"psql \copy", 0.8, "postgresql"),
    "mariadb": Case(against_native, "LOAD DATA", 0.8, "mariadb"),
    "mysql-infile": Case(with_local_infile, "LOAD DATA", 0.8, "mysql"),
    "mysql": Case(against_native, "LOAD DATA", 1.3, "mysql"),
    "sqlite": Case(against_native, ".import", 1.0, "sqlite"),
    "sftp": Case(over_sftp, r"sftp, \copy", 1.15, "postgresql"),
    "dirty": Case(dirty, "clean load", 1.6),
    "resume": Case(resume, "full load", 0.3, fronts=("command", "python")),  # a service resumes unasked
    "reload": Case(reload, "full load", 2.5),
    "small": Case(against_native, "its loader", None, rows=1000),
    "large": Case(against_native, "its loader", None, rows=20_000_000, rounds=1),
    "one-file": Case(partial(shapes.in_files, 1), "its loader", None, rounds=1),
    "many-files": Case(partial(shapes.in_files, 2000), "its loader", 2.0),
    "tiny-files": Case(partial(shapes.in_files, 2000), "its loader", 2.0, rows=100_000),
    "wide": Case(shapes.wide, "its loader", None, rows=300_000, rounds=1),
    "chinese": Case(shapes.chinese, "its loader", None, rows=500_000, rounds=1),
    "random-keys": Case(shapes.random_keys, "its loader", None, rounds=1),
    "full-table": Case(shapes.full_table, r"psql \copy", None, "postgresql", rounds=1),
    "half-duplicates": Case(shapes.half_duplicates, "clean load", None, rounds=1),
    "mysql-indexed": Case(shapes.indexed, "LOAD DATA", None, "mysql", rounds=1),
    "far-bank": Case(partial(distance.fetch, 4), "sftp", 1.5, "sqlite"),
    "far-bank-files": Case(partial(distance.fetch, 100), "sftp", 1.5, "sqlite", 100_000, 1),
    "round-trips": Case(distance.round_trips, "1 (trips)", 3.0, rows=500_000, rounds=1, **_ONE_WAY),
    "dry-run": Case(operating.dry_run, "full load", None, rounds=1),
    **{
        name: Case(partial(operating.after_a_load, name), "full load", None, rounds=1)
        for name in ("show", "export", "apply")
    },
    "help": Case(partial(operating.start, ["--help"]), "import typer", 3.0, "sqlite", 100, 1, **_ONE_WAY),
    "status": Case(partial(operating.start, ["status"]), "import typer", 7.0, "sqlite", 100, 1, **_ONE_WAY),
    **_features(features.load, {"per-item": 2.0, "per-batch": 1.2}),
    **_features(features.export, {"write-csv": 2.0}, r"\copy to"),
    **_features(
        features.export, dict.fromkeys(["write-fixed", "write-jsonl", "write-parquet", "paged"]), r"\copy to"
    ),
    **_features(features.read_back, dict.fromkeys(["read-fixed", "read-jsonl", "read-parquet"])),
    **_features(features.read_back, {"read-xlsx": None}, rows=100_000),
    **_features(features.load, dict.fromkeys(["partitions", "iterable", "several", "routing"])),
    **_features(features.load, {"sql-writer": None}, rows=200_000),
    **_features(features.update, {"upsert": None}, rows=200_000),
    **_features(features.call, {"function": None}),
    **_features(presets.load, dict.fromkeys(PRESETS, 2.0)),
    "celery": Case(workers.against_local, "local load", 1.25, "postgresql", **_ONE_WAY),
    "two-workers": Case(workers.two_against_one, "one worker", 1 / 1.7, "postgresql", 80_000, **_ONE_WAY),
    "reconcile": Case(partial(reconciling.reconcile, False), "full join", 2.0, "postgresql"),
    "reconcile-apart": Case(partial(reconciling.reconcile, True), "full join", None, "postgresql", rounds=1),
}
