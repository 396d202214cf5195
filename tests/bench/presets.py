"""Each preset's load, against psql's copy of the same rows as clean CSV."""

from decimal import Decimal

from tests.bench.stopwatch import BenchError, measure
from tests.presets import makers
from tests.support.sql import query

_JOB = """
from tminus import *
from tminus.presets import {preset} as layout
reader = MultiFileReader(Fetch("bank", "*"), layout)
job = Job("preset", ChunkStep("load", reader=reader, writer=TableWriter(layout.table("preset"))))
"""


def load(preset, bench):
    folder, rows = bench.cache / f"{preset}-{bench.rows}", makers.sales(bench.rows)
    if not folder.exists():
        (unfinished := folder.with_suffix(".part")).mkdir(parents=True, exist_ok=True)
        getattr(makers, preset)(unfinished, rows)
        unfinished.rename(folder)
    expected = len(rows), 0 if "adyen" in preset else makers.total(rows)
    with bench.site() as site:
        (site.folder / "jobs/preset.py").write_text(_JOB.format(preset=preset))
        settings = {"TMINUS_SOURCES__BANK__URL": folder.as_uri()}
        ours = site.ask("run", "preset", "--date", makers.DAY, settings=settings)
        [(count, amount)] = query(site.url, "SELECT count(*), sum(amount) FROM preset")
        if (count, Decimal(amount)) != expected:
            raise BenchError(f"the table's count and sum are {count, amount}, not {expected}")

        def psql(command):
            return measure(
                [site.server.client, "--no-psqlrc", "-v", "ON_ERROR_STOP=1", "-c", command, site.url]
            )

        psql(rf"\copy preset TO '{site.folder}/clean.csv' csv")
        psql("TRUNCATE preset")
        site.server.execute("CHECKPOINT")
        return ours, psql(rf"\copy preset FROM '{site.folder}/clean.csv' csv")
