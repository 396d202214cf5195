"""Reads both sides of a date, gives every row its class, and checks that the classes add up."""

import contextvars
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Self

import pyarrow.compute as pc

from tminus.core.errors import TminusError
from tminus.core.logs import log
from tminus.reconcile import sieve
from tminus.reconcile.buckets import BUCKETS, Buckets
from tminus.reconcile.entries import EXACT, Class, Entry, Summary
from tminus.reconcile.matching import Matcher
from tminus.reconcile.reading import add_up, batches
from tminus.reconcile.sides import Selection
from tminus.store.break_tables import SIDES


class Comparison:
    def __init__(
        self,
        selections: Sequence[Selection],
        matcher: Matcher,
        identity: Sequence[str],
        folder: Path,
        check: Callable[[], None],
    ) -> None:
        self._selections, self._matcher, self._identity = selections, matcher, identity
        self._folder, self._check, self._closing = folder, check, ExitStack()
        self._pool = self._closing.enter_context(ThreadPoolExecutor(3, "reconcile"))
        self.summary, self._totals = matcher.summary, Summary()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._closing.close()

    def beside[Result](self, work: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return self._pool.submit(contextvars.copy_context().run, work, *arguments)

    def read(self) -> None:
        if not (sieve.can_sieve(self._selections, self._matcher.rules.compare) and self._read_the_suspects()):
            self.summary.figures.clear()
            self._totals = self._read(lambda _selection: (), {})

    def entries(self) -> Iterator[Entry]:
        is_small = all(each.is_small for each in self._buckets)
        for each in () if is_small else self._buckets:
            each.spill()
        for number in [None] if is_small else BUCKETS:
            self._check()
            for entry in self._matcher.entries(*(each.take(number) for each in self._buckets)):
                self.summary.add(entry)
                yield entry
        classified, whole = self.summary.by_currency(), self._totals.by_currency()
        for currency, name in (key for key in {*classified, *whole} if classified.get(key) != whole.get(key)):
            raise TminusError(
                f"the classes do not add up to the {name} in {currency}, so nothing is kept; report this"
            )

    def _read_the_suspects(self) -> bool:
        """The rest is matched, which its totals must bear out: a side may change between two queries."""
        compare = self._matcher.rules.compare
        hashes = [Buckets(self.scratch_file()) for _ in SIDES]
        for work in [
            self.beside(sieve.read_hashes, selection, compare, buckets, self._check)
            for selection, buckets in zip(self._selections, hashes, strict=True)
        ]:
            self._totals.figures |= work.result().figures
        if (suspects := sieve.suspects(hashes)) is None:
            return False
        taken = self._read(lambda each: [sieve.is_suspect(each)], {"tminus_suspects": suspects}).by_currency()
        whole = self._totals.by_currency()
        for currency in {currency for currency, _name in (*whole, *taken)}:
            rests = [
                {
                    measure: EXACT.subtract(
                        *(part.get((currency, f"{side}_{measure}"), Decimal()) for part in (whole, taken))
                    )
                    for measure in ("rows", "amount", "fee")
                }
                for side in SIDES
            ]
            if any(
                rests[0][measure] != rests[1][measure] for measure in {"rows", *compare} & rests[0].keys()
            ):
                log.info("a side has changed meanwhile, so both are read whole")
                return False
            for side, rest in zip(SIDES, rests, strict=True):
                count = int(rest["rows"]) * (side == SIDES[0])
                self.summary.add_rows(Class.MATCHED, side, currency, *rest.values(), count=count)
        return True

    def scratch_file(self) -> IO[bytes]:
        return self._closing.enter_context(TemporaryFile(dir=self._folder))

    def _read(self, conditions: Callable[[Selection], Sequence[str]], values: Mapping[str, Any]) -> Summary:
        """Returns the totals of what it has read."""

        def read(selection: Selection, buckets: Buckets) -> tuple[Summary, Summary]:
            totals, excluded = Summary(), Summary()
            sql = selection.rows(self._identity if selection.name == SIDES[0] else (), *conditions(selection))
            for rows in batches(selection, sql, values, self._check):
                add_up(totals, Class.MATCHED, selection.name, rows)
                if rows["excluded"].true_count:
                    add_up(excluded, Class.EXCLUDED, selection.name, rows.filter(rows["excluded"]))
                    rows = rows.filter(pc.invert(rows["excluded"]))
                buckets.add(rows)
            return totals, excluded

        self._buckets = [Buckets(self.scratch_file()) for _ in SIDES]
        found = Summary()
        for work in [self.beside(read, *each) for each in zip(self._selections, self._buckets, strict=True)]:
            totals, excluded = work.result()
            found.figures |= totals.figures
            for key, figure in excluded.figures.items():
                self.summary.figures[key] = EXACT.add(self.summary.figures[key], figure)
        return found
