"""Inputs and tables of other shapes than the reference load's, each against the database's own loader."""

import random
import shutil
from dataclasses import replace

from tests.bench import native
from tests.bench.data import DAY
from tests.support.sql import query

_EXTRA = {f"extra_{n}": ("VARCHAR(20)", "NUMERIC(18, 2)", "BIGINT")[n % 3] for n in range(90)}
_HISTORY_DAYS = 10


def compare(bench, day, prepare=lambda site: None):
    with bench.site() as site:
        prepare(site)
        baseline = native.load(site, day)
    with bench.site() as site:
        prepare(site)
        return site.load(day), baseline


def rewritten(bench, name, change, more_names=()):
    """The reference day, with `change` applied to the list of all its lines."""
    plain, rng = bench.day(), random.Random(1)
    day = replace(plain, folder=plain.folder.with_name(f"{plain.folder.name}-{name}"))
    if not day.folder.exists():
        part = shutil.copytree(plain.folder, day.folder.with_name("part"), dirs_exist_ok=True)
        lines = change([line for file in plain.files for line in file.read_bytes().splitlines()[1:]], rng)
        header = ",".join([plain.columns, *more_names]).encode()
        for number, file in enumerate(files := replace(plain, folder=part).files):
            own = lines[len(lines) * number // len(files) : len(lines) * (number + 1) // len(files)]
            file.write_bytes(b"\n".join([header, *own, b""]))
            file.with_suffix(".dated").unlink(missing_ok=True)
        part.rename(day.folder)
    return day


def in_files(count, bench):
    return compare(bench, bench.day(files=count))


def random_keys(bench):
    return compare(bench, rewritten(bench, "shuffled", lambda lines, rng: rng.sample(lines, len(lines))))


def chinese(bench):
    def lengthen(lines, rng):
        text = "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(20_000))
        memos = [text[start : start + rng.randrange(100, 200)].encode() for start in range(19_000)]
        return [b",".join([*line.split(b",")[:9], rng.choice(memos)]) for line in lines]

    return compare(bench, rewritten(bench, "chinese", lengthen))


def wide(bench):
    def widen(lines, rng):
        forms = [("T{}", "{}.25", "{}")[n % 3] for n in range(len(_EXTRA))]
        tails = ["".join("," + form.format(rng.randrange(10**6)) for form in forms) for _ in range(5000)]
        return [line + rng.choice(tails).encode() for line in lines]

    def add_columns(site):
        for name, kind in _EXTRA.items():
            exact = kind if site.server else kind.replace("NUMERIC", "DECIMAL_TEXT")
            query(site.url, f"ALTER TABLE settlement ADD COLUMN {name} {exact}")

    return compare(bench, rewritten(bench, "wide", widen, _EXTRA), add_columns)


def indexed(bench):
    def add_indexes(site):
        for name in ("order_no", "merchant_id"):
            query(site.url, f"CREATE INDEX by_{name} ON settlement ({name})")

    return compare(bench, bench.day(), add_indexes)


def full_table(bench):
    """One table serves both loaders, as filling it takes minutes. The baseline's rows are another date's."""
    with bench.site() as site:
        for back in range(_HISTORY_DAYS + 1, 0, -1):
            site.server.execute("CHECKPOINT")
            earlier = DAY.fromordinal(DAY.toordinal() - 1 - back)
            baseline = native.load(site, replace(bench.day(), date=earlier, files_of=DAY))
        site.server.execute("CHECKPOINT")
        return site.load(bench.day()), baseline


def half_duplicates(bench):
    baseline = bench.ours(bench.day())
    return bench.ours(bench.day(duplicates=0.5)), baseline
