"""A workspace, a bank's folder and a database, used through real `tminus` processes."""

import json
import os
import textwrap
from decimal import Decimal

from tests.support.sql import query
from tests.support.workspace import wait_until

DAY, NEXT_DAY = "2026-01-02", "2026-01-03"
HEADER = "id,amount,memo\n"
LAUNCHES = "run.launch(pay, JobParameters(date=run.business_date))"

_PRELUDE = """
from sqlalchemy import *
from tminus import *
from tminus.steps import *
from tminus.readers import *
from tminus.writers import *
from tminus.parameters import *
from tminus.errors import *
from tminus.scheduling import *
from tminus.layouts import FixedWidth, JsonLines, Parquet, Xlsx

files = Fetch("bank", "{date:%Y%m%d}/*.csv", marker="{date:%Y%m%d}/ok")
table = Table(
    "pay",
    MetaData(),
    Column("business_date", Date, primary_key=True),
    Column("id", String(8), primary_key=True),
    Column("amount", Numeric(10, 2)),
    Column("memo", String(20)),
)

def load(writer=TableWriter(table), name="load", files=files, layout=Delimited(), chunk_size=2, **options):
    reader = MultiFileReader(files, layout)
    return ChunkStep(name, reader=reader, writer=writer, chunk_size=chunk_size, **options)

def note(*words):
    with open("notes", "a") as notes:
        notes.write(" ".join(map(str, words)) + "\\n")

def gate(name="gate"):
    '''Stands still, once it has said so, for as long as a file of this name exists.'''
    import pathlib, time
    if pathlib.Path(name).exists():
        pathlib.Path(name + ".reached").touch()
    while pathlib.Path(name).exists():
        time.sleep(0.01)
"""


def lines(*ids):
    """A file with a row for each id, whose amount is its id."""
    return HEADER + "".join(f"{number},{number}.00,\n" for number in ids)


def counts(result):
    return tuple(result[name] for name in ("read", "written", "duplicates", "rejected"))


class Office:
    """Its job `pay` loads `id,amount,memo` in chunks of two, until `define` replaces it."""

    def __init__(self, nursery, folder, url):
        self.folder, self.url, self.bank = folder, url, folder / "bank"
        self.settings = {
            "TMINUS_DATABASE_URL": url,
            "TMINUS_WEB__PORT": "0",
            "TMINUS_SOURCES__BANK__URL": self.bank.as_uri(),
        }
        self._nursery, self._children, self._clock = nursery, [], 1_700_000_000
        self.bank.mkdir(parents=True)
        self.write("jobs/kit.py", _PRELUDE)
        self.define("pay = Job('pay', load())")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))
        return self.folder / name

    def define(self, source, name="jobs/pay.py"):
        for compiled in self.folder.glob("*/__pycache__/*"):  # it would hide an edit within the second
            compiled.unlink()
        self.write(name, "from jobs.kit import *\n" + textwrap.dedent(source))

    def define_handler(self, options="", body=LAUNCHES, name="pay"):
        source = f"""
    from jobs.pay import pay
    @handler("{name}", zone="UTC", {options})
    def work(run):
        {body.strip()}
    """
        self.define(source, f"handlers/{name}.py")

    def deliver(self, content, name="a.csv", day=DAY, marker=True):
        path = self.bank / day.replace("-", "") / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        self._clock += 60
        os.utime(path, (self._clock, self._clock))
        if marker:
            path.with_name("ok").touch()
        return path

    def start(self, *arguments, trap=None):
        options = {"folder": str(self.folder), "settings": self.settings, "trap": trap}
        self._children.append(self._nursery.start([str(word) for word in arguments], **options))
        return self._children[-1]

    def finish(self, child, expect=0):
        output = child.wait().output
        assert child.status == expect, output["stdout"] + output["stderr"]
        assert "Traceback (most recent call last)" not in output["stderr"], output["stderr"]
        self.stderr = output["stderr"]
        return output["stdout"]

    def tminus(self, *arguments, expect=0):
        """Returns stdout, and keeps `stderr`."""
        return self.finish(self.start(*arguments), expect)

    def serve(self):
        service = self.start("serve")
        wait_until(lambda: service.poll() is not None or '"serving"' in service.output["stderr"])
        assert service.status is None, service.output["stderr"]
        return service

    def run_states(self):
        return [state for (state,) in self.query("SELECT state FROM tminus_run ORDER BY id")]

    def notes(self):
        """What the plugins have said with `note`."""
        return (self.folder / "notes").read_text().splitlines() if (self.folder / "notes").exists() else []

    def ask(self, verb, *arguments, name="pay", day=DAY, expect=0):
        which = [name, "--date", day] if day else [name]
        return json.loads(self.tminus(verb, *which, *arguments, "--json", expect=expect))

    def run(self, *arguments, **options):
        return self.ask("run", *arguments, **options)

    def reload(self, *arguments, **options):
        return self.run("--reload", "--reason", "corrected", *arguments, **options)

    def query(self, statement):
        return query(self.url, statement)

    def amounts(self, day=DAY, table="pay"):
        rows = self.query(f"SELECT id, amount FROM {table} WHERE business_date = '{day}'")
        assert len(dict(rows)) == len(rows), "a row is doubled"
        return {int(number): Decimal(amount) for number, amount in rows}

    def ids(self, *arguments, **options):
        return sorted(self.amounts(*arguments, **options))

    def close(self):
        for child in self._children:
            child.send("SIGKILL").wait()
        for gate in self.folder.glob("gate*"):  # a killed service's children may stand at one
            gate.unlink()
