"""Runs cases, one at a time, on servers of its own. A case is a disturbed load, then a disturbed reload."""

import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random

from tests.chaos.faults import DONE, FAULTS, expect
from tests.chaos.load import Load, Reference, compare, run_arguments
from tests.chaos.nursery import Hung, Nursery
from tests.chaos.site import DAY, Broken, Layout, Site
from tests.support.databases import SERVERS
from tests.support.sql import query
from tests.support.sshd import Sshd
from tminus.demo.files import write_day

DATABASES = ("sqlite", *SERVERS)
_EVE = DAY - timedelta(1)
_ROWS = {"first": 900, "corrected": 840}
_REFERENCE_CHUNK = 60


@dataclass
class Outcome:
    number: int
    layout: Layout
    struck: list = field(default_factory=list)  # of (fault, "load" or "reload")
    failure: str | None = None


class Lab(ExitStack):
    def __init__(self, seed, plant=None, servers=None, disk=None):
        """`servers` are running ones to use, by name. Others are started when first needed."""
        super().__init__()
        self.seed = seed
        self.plant = plant
        self.disk = disk
        self._servers = dict(servers or {})
        self._references = {}

    def __enter__(self):
        self._days = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="tminus-chaos-")))
        self._expected = {
            name: write_day(
                self._days / name, DAY, rows, files=3, duplicates=0.03, bad=0.02, seed=self.seed + rows
            )
            for name, rows in _ROWS.items()
        }
        write_day(self._days / "eve", _EVE, 30, files=1, seed=self.seed)
        self.nursery = self.enter_context(Nursery())
        return self

    def server(self, name):
        if name not in self._servers:
            self._servers[name] = self.enter_context(Sshd() if name == "sshd" else SERVERS[name]())
        self._servers[name].start()
        return self._servers[name]

    def run_case(self, number, databases=DATABASES, faults=tuple(FAULTS), layout=None):
        """The seed and the number decide every choice, but not how threads and processes interleave."""
        random = Random(f"{self.seed}:{number}")
        database = random.choice(databases)
        repository = random.choice([None, None, None, None, database, database, "sqlite"])
        outcome = Outcome(number, layout or Layout(database, repository, sftp=random.random() < 0.4))
        try:
            first, corrected = self._undisturbed(outcome.layout)
            with _Telling(self, outcome.layout) as site:
                eve = self._load_eve(site) if random.random() < 0.6 else None  # or faults meet a new database
                site.deliver(self._days / "first")
                for name in Load(site, random, first).suffer(faults):
                    outcome.struck.append((name, "load"))
                site.deliver(self._days / "corrected")
                for name in Load(site, random, corrected, old=first).suffer(faults):
                    outcome.struck.append((name, "reload"))
                if eve:
                    compare(site.stored(_EVE), eve, "another date has changed")
        except Broken as broken:
            outcome.failure = f"case {number} ({outcome.layout}): {broken}"
        return outcome

    def _load_eve(self, site):
        site.deliver(self._days / "eve")
        expect(site.start("run", day=_EVE), DONE)
        return site.stored(_EVE)

    def _undisturbed(self, layout):
        layout = Layout(layout.database, layout.repository)
        if layout not in self._references:
            with _Telling(self, layout) as site:
                self._load_eve(site)
                self._references[layout] = [self._reference(site, name) for name in _ROWS]
        return self._references[layout]

    def _reference(self, site, name):
        site.deliver(self._days / name)
        began = time.monotonic()
        child = site.start("run", *run_arguments(_REFERENCE_CHUNK, is_reload=name == "corrected"))
        expect(child, DONE)
        seconds = time.monotonic() - began
        reference = Reference(
            site.stored(),
            site.reported(),
            rows=_ROWS[name],
            size=sum(file.stat().st_size for file in (self._days / name).glob("*/*.csv")),
            other_commits=max(child.notes.count("commit") - _ROWS[name] // _REFERENCE_CHUNK, 1),
            seconds=seconds,
        )
        _check_reference(site, reference, self._expected[name])
        return reference


class _Telling(Site):
    """A site that adds its story to what went wrong there."""

    def __exit__(self, kind, error, trace):
        super().__exit__(kind, error, trace)
        if isinstance(error, Broken | Hung):
            raise Broken(f"{error}\n{self.tell()}") from None


def _check_reference(site, reference, expected):
    """Two runs that are wrong in the same way would be equal, too."""
    repeats = expected.duplicates if site.layout.repository else 0  # with no key, nothing is a duplicate
    counts = (expected.read, expected.written + repeats, expected.duplicates - repeats, 0, expected.rejected)
    found = {
        "counts": list(reference.stored["counts"]),
        "tminus_days": list(reference.reported["tminus_days"]),
        "rows": reference.stored["rows"].total(),
        "rejects": reference.reported["listed rejects"].total(),
        "open executions": reference.reported["open executions"].total(),
    }
    wanted = {
        "counts": [counts],
        "tminus_days": [("COMPLETED WITH REJECTS", *counts)],
        "rows": counts[1],
        "rejects": expected.rejected,
        "open executions": 0,
    }
    if not site.layout.repository:
        amounts = query(site.url, f"SELECT amount FROM settlement WHERE business_date = '{DAY}'")
        found["amount"], wanted["amount"] = sum(Decimal(amount) for (amount,) in amounts), expected.amount
    if found != wanted:
        raise Broken(f"an undisturbed run gave {found}, not {wanted}")
