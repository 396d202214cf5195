"""One case's workspace, source and databases, and the story of what happened there."""

import json
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from sqlalchemy import text

from tests.support.proxy import Proxy
from tests.support.sql import connect, query
from tests.support.workspace import copy_shipped_plugins

DAY = date(2026, 1, 2)
COUNTS = ("read", "written", "duplicates", "filtered", "rejected")
_COUNT_COLUMNS = ", ".join(f"{name}_count" for name in COUNTS)

# With no key in the table, only the checkpoint stands between a crash and a doubled row.
_LEDGER_JOB = """
from sqlalchemy import Column, MetaData, Table

from jobs.settlement import files, settlement_table
from tminus import ChunkStep, Delimited, Job, MultiFileReader, TableWriter

columns = [Column(column.name, column.type) for column in settlement_table.columns]
reader = MultiFileReader(files, Delimited())
writer = TableWriter(Table("ledger", MetaData(), *columns), database="ledger")
ledger = Job("ledger", ChunkStep("load", listeners=[files], reader=reader, writer=writer))
"""


class Broken(Exception):
    """tminus did not keep a promise."""


@dataclass(frozen=True)
class Layout:
    database: str  # where the rows go
    repository: str | None = None  # if set, a second database, and the table has no key
    sftp: bool = False

    def __str__(self):
        second = f", no key, repository on {self.repository}" if self.repository else ""
        return f"{self.database}{second}, {'SFTP' if self.sftp else 'local files'}"


class Site(ExitStack):
    def __init__(self, lab, layout):
        super().__init__()
        self.lab = lab
        self.layout = layout
        self.job = "ledger" if layout.repository else "settlement"  # also the table's name
        self.servers = []
        self.proxy = None
        self.story = []  # remarks and children

    def __enter__(self):
        with ExitStack() as undo:
            undo.push(self)
            self._build()
            undo.pop_all()
        return self

    def _build(self):
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tminus-chaos-")))
        copy_shipped_plugins(self.folder)
        self.url = self.repository_url = self._new_database(self.layout.database, "rows")
        self._settings = {"TMINUS_SOURCES__BANK__URL": (self.folder / "bank").as_uri()}
        if self.layout.sftp:
            sshd = self.lab.server("sshd")
            self.proxy = self.enter_context(Proxy(sshd.port))
            self._settings = sshd.environment(self.folder / "bank", port=self.proxy.port)
        if self.layout.repository:
            (self.folder / "jobs/ledger.py").write_text(_LEDGER_JOB)
            self.repository_url = self._new_database(self.layout.repository, "repository")
            self._settings["TMINUS_DATABASES__LEDGER__URL"] = self.url
        self._settings["TMINUS_DATABASE_URL"] = self.repository_url
        self.callback(self.end_children)

    def _new_database(self, kind, name):
        if kind == "sqlite":
            return f"sqlite:///{self.folder / name}.db"
        server = self.lab.server(kind)
        self.servers.append(server)
        url = server.new_database()
        self.callback(server.drop_database, url)
        return url

    def end_children(self):
        for child in self.story:
            if not isinstance(child, str):
                child.send("SIGKILL").wait()

    def deliver(self, folder):
        shutil.copytree(folder, self.folder / "bank", dirs_exist_ok=True)

    def start(self, verb, *arguments, day=DAY, trap=None, settings=None):
        child = self.lab.nursery.start(
            [verb, self.job, "--date", str(day), *arguments],
            folder=str(self.folder),
            settings=self._settings | (settings or {}),
            trap=trap,
            plant=self.lab.plant,
        )
        self.story += [f"trap: {trap}", child] if trap else [child]
        return child

    def tell(self):
        """The story, with the end of the last children's logs."""
        lines = []
        for place, entry in enumerate(self.story, -len(self.story)):
            if isinstance(entry, str):
                lines.append(entry)
                continue
            lines.append(f"  tminus {' '.join(entry.arguments)} -> {entry.status}")
            if place >= -5 and entry.arguments[0] != "rejects":
                lines += [f"      {line[:400]}" for line in entry.output["stderr"].splitlines()[-40:]]
        return "\n".join(lines)

    def has_tables(self):
        with connect(self.url) as connection:
            names = (self.job, "tminus_checkpoint", "tminus_reject", "tminus_file")
            return all(connection.dialect.has_table(connection, name) for name in names)

    def stored(self, day=DAY):
        """What stands in the rows' database for a date, as a reader sees it at one moment."""
        live = "FROM tminus_checkpoint WHERE state = 'live' AND {} LIKE :day"
        live = live.format("CAST(instance AS TEXT)" if self.layout.database == "postgresql" else "instance")
        belongs = f"WHERE checkpoint_id IN (SELECT id {live})"
        queries = {
            "rows": f"SELECT * FROM {self.job} WHERE business_date = '{day}'",
            "rejects": f"SELECT file_name, line, column_name, reason, raw FROM tminus_reject {belongs}",
            "files": f"SELECT name, size, sha256 FROM tminus_file {belongs}",
            "counts": f"SELECT {_COUNT_COLUMNS} {live}",
        }
        with connect(self.url) as connection:
            is_sqlite = self.layout.database == "sqlite"
            connection.exec_driver_sql(
                "BEGIN" if is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            return {
                name: Counter(map(tuple, connection.execute(text(statement), {"day": f"%{day}%"})))
                for name, statement in queries.items()
            }

    def reported(self):
        """What tminus tells its users of the date."""
        listing = self.start("rejects", "--json").wait()
        if listing.status:
            raise Broken(f"tminus rejects ended with status {listing.status}")
        rejects = json.loads(listing.output["stdout"])
        view = f"SELECT state, {_COUNT_COLUMNS} FROM tminus_days WHERE business_date = '{DAY}'"
        return {
            "listed rejects": Counter(
                (place, *(value for name, value in reject.items() if name != "id"))
                for place, reject in enumerate(rejects)
            ),
            "tminus_days": Counter(query(self.repository_url, view)),
            "open executions": Counter(self.open_executions()),
        }

    def open_executions(self):
        return query(
            self.repository_url, "SELECT job_execution_id FROM tminus_execution WHERE owner IS NOT NULL"
        )
