"""One load or reload of the date, attempted until it completes."""

import math
from dataclasses import dataclass

from tests.chaos.faults import DONE, FAULTS, REFUSED, expect
from tests.chaos.site import COUNTS, Broken
from tests.support.sql import query

_CHUNK_SIZES = (37, 50, 80, 125)
_MOST_FAULTS = 6


@dataclass(frozen=True)
class Reference:
    """An undisturbed run: its result, and how long it is, so that faults can be spread over it."""

    stored: dict
    reported: dict
    rows: int
    size: int  # of the files
    other_commits: int  # besides those of the chunks
    seconds: float


def run_arguments(chunk_size, is_reload=False):
    reload = ["--reload", "--reason", "corrected"] if is_reload else []
    return ["-p", f"chunk_size={chunk_size}", "-p", "skip_limit=1000", *reload]


class Load:
    def __init__(self, site, random, reference, old=None):
        """With `old`, the reference of the day that stands there now, it is a reload."""
        self.site = site
        self.random = random
        self.size = reference.size
        self.is_reload = old is not None
        self.has_sqlite = "sqlite" in (site.layout.database, site.layout.repository)
        self.has_begun = False  # whether a chunk has been committed
        self._reference = reference
        self._old = old
        self._rows_left = reference.rows
        self._children = []

    def suffer(self, names):
        """Yields the name of each fault that struck."""
        for _ in range(_MOST_FAULTS):
            self._chunk_size = self.random.choice(_CHUNK_SIZES)
            possible = [name for name in names if FAULTS[name].is_possible(self)]
            if not possible or self.is_complete():
                break
            [name] = self.random.choices(possible, [FAULTS[name].weight for name in possible])
            self.site.story.append(f"{name}:")
            if FAULTS[name].strike(self):
                yield name
            self._check_between_attempts()
        if not self.is_complete():
            self.site.story.append("undisturbed:")
            expect(self.start(), *self.success)
        compare(self.site.stored(), self._reference.stored)
        compare(self.site.reported(), self._reference.reported)

    @property
    def success(self):
        """An attempt that was killed at its very end may have completed the date."""
        return (DONE,) if self.is_reload or self._rows_left else (DONE, REFUSED)

    @property
    def seconds_left(self):
        return self._reference.seconds * (0.3 + 0.5 * self._rows_left / self._reference.rows)

    def is_complete(self):
        statuses = {child.status for child in self._children}
        return DONE in statuses or (REFUSED in statuses and not self._rows_left and not self.is_reload)

    def is_owned_by(self, child):
        owners = "SELECT o.pid FROM tminus_owner o JOIN tminus_execution e ON e.owner = o.token"
        return (child.pid,) in query(self.site.repository_url, owners)

    def start(self, trap=None, settings=None):
        arguments = run_arguments(self._chunk_size, self.is_reload)
        self._children.append(self.site.start("run", *arguments, trap=trap, settings=settings))
        return self._children[-1]

    def trap(self, action, **options):
        """At any of the commits that are still to come."""
        commits = self._reference.other_commits + math.ceil(self._rows_left / self._chunk_size)
        side = self.random.choice(["before", "after"])
        return {"action": action, "commit": self.random.randint(1, commits), "side": side} | options

    def _check_between_attempts(self):
        if not self.site.has_tables():
            return
        stored = self.site.stored()
        counts = dict(zip(COUNTS, next(iter(stored["counts"]), [0] * len(COUNTS)), strict=True))
        if self.is_reload:
            if stored != self._reference.stored:
                compare(stored, self._old.stored, "in a reload, readers see neither the old day nor the new")
            staging = "SELECT max(read_count) FROM tminus_checkpoint WHERE state = 'staging'"
            read = query(self.site.url, staging)[0][0] or 0
        else:
            found = stored["rows"].total(), stored["rejects"].total()
            if found != (counts["written"], counts["rejected"]):
                raise Broken(f"there are {found[0]} rows and {found[1]} rejects, but the counts are {counts}")
            read = counts["read"]
        self._rows_left = max(self._reference.rows - read, 0)
        self.has_begun = self.has_begun or read > 0


def compare(found, expected, problem="the result differs from an undisturbed run's"):
    differences = [
        f"\n  {name}: {rows.total()} {word}, such as {next(iter(rows))}"
        for name in expected
        for word, rows in (("extra", found[name] - expected[name]), ("missing", expected[name] - found[name]))
        if rows
    ]
    if differences:
        raise Broken(problem + "".join(differences))
