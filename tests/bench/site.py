"""A workspace and a database as they are on any night but the first: the tables exist."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path

from tests.bench.data import DAY, make_day
from tests.bench.fronts import by_command
from tests.bench.stopwatch import BenchError
from tests.support.sql import query
from tests.support.workspace import TMINUS, copy_shipped_plugins, environment


class Site:
    def __init__(self, folder, server, url):
        self.front = by_command
        self.folder = folder
        self.server = server  # None for SQLite
        self.url = url

    def ask(self, *words, settings=None, front=None):
        settings = {"TMINUS_DATABASE_URL": self.url} | (settings or {})
        return (front or self.front)(self, list(map(str, words)), settings)

    def run(self, day, *arguments, job="settlement", source=None, front=None):
        settings = source or {"TMINUS_SOURCES__BANK__URL": day.folder.as_uri()}
        return self.ask("run", job, "--date", day.date, *arguments, settings=settings, front=front)

    def load(self, day, *arguments, **options):
        """A run that must leave the right rows and the right counts."""
        timing = self.run(day, *arguments, **options)
        self.check_table(day)
        if (counts := self.counts(day, options.get("job", "settlement"))) != day.counts:
            raise BenchError(f"the counts are {counts}, not {day.counts}")
        return timing

    @cached_property
    def token(self):
        options = {"cwd": self.folder, "env": environment(TMINUS_DATABASE_URL=self.url), "text": True}
        subprocess.check_output(
            [TMINUS, "user", "add", "bench", "--role", "admin"], input="benchmark", **options
        )
        return subprocess.check_output([TMINUS, "user", "token", "bench"], **options).strip()

    def counts(self, day, job="settlement"):
        columns = ", ".join(f"{name}_count" for name in day.counts)
        mine = f"business_date = '{day.date}' AND job_name = '{job}'"
        [row] = query(self.url, f"SELECT {columns} FROM tminus_days WHERE {mine}")
        return dict(zip(day.counts, map(int, row), strict=True))

    def check_table(self, day):
        # SQLite holds money as text, and would add it up in floats.
        cents = "amount * 100" if self.server else "CAST(round(amount * 100) AS INTEGER)"
        [(rows, total)] = query(
            self.url, f"SELECT count(*), sum({cents}) FROM settlement WHERE business_date = '{day.date}'"
        )
        found, expected = (rows, Decimal(total or 0) / 100), (day.counts["written"], day.amount)
        if found != expected:
            raise BenchError(f"the table's count and sum are {found}, not {expected}")


@contextmanager
def new_site(server, cache, front=by_command):
    """tminus makes the table, so that it and the native loader fill the very same one."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tminus-bench-")))
        copy_shipped_plugins(folder)
        site = Site(folder, server, server.new_database() if server else f"sqlite:///{folder / 'bench.db'}")
        if server:
            stack.callback(server.drop_database, site.url)
        site.run(make_day(cache, rows=100, day=DAY - timedelta(1)))
        query(site.url, "TRUNCATE TABLE settlement" if server else "DELETE FROM settlement")
        if site.url.startswith("postgresql"):
            server.execute("CHECKPOINT")
        site.front = front
        yield site
