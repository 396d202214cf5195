"""The midnight cut-off: pairs rows that have no partner on their own date with those of the dates around.

The outcome depends only on which dates are reconciled and on their own rows, never on the order of the runs.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import batched

from sqlalchemy import Connection, delete, select

from tminus.reconcile.entries import Class, Entry, Rules, Summary, missing
from tminus.reconcile.records import Series, entry_of
from tminus.store.break_tables import SIDES, break_


class Cutoff:
    def __init__(
        self, series: Series, dates: Sequence[date], day: date, later_dates: int, rules: Rules
    ) -> None:
        """`dates` are all that are reconciled, with this `day`."""
        self._series, self._later_dates, self._rules = series, later_dates, rules
        self._ranks = {each: rank for rank, each in enumerate(sorted(dates))}
        self._near = [each for each in dates if abs(self._ranks[each] - self._ranks[day]) <= later_dates + 1]
        self._keys: set[str] = set()

    def note_keys(self, connection: Connection) -> None:
        """Of the rows at an edge that this day can touch: before its old rows go, and after new ones come."""
        row = break_.c
        at_an_edge = select(row.lone_key).where(
            row.series == self._series.id, row.business_date.in_(self._near)
        )
        self._keys.update(connection.scalars(at_an_edge.where(row.is_edge)))

    def settle(self, connection: Connection, summaries: Mapping[date, Summary]) -> set[date]:
        """Returns the dates that have gained a break. `summaries` are kept in step."""
        gainers = set()
        for keys in batched(sorted(self._keys), 500, strict=False):
            by_key = defaultdict(list)
            for row in connection.execute(select(break_).where(break_.c.lone_key.in_(keys))):
                by_key[row.lone_key].append((row.id, entry_of(row)))
            changed = {}
            for stored in by_key.values():
                stored.sort(key=lambda pair: (pair[1].day, str(next(pair[1].own_halves())[1].currency)))
                for (number, old), new in zip(
                    stored, self._paired([entry for _, entry in stored]), strict=True
                ):
                    if new != old:
                        changed[number] = new
                        summaries[old.day].add(old, -1)
                        summaries[new.day].add(new)
                        gainers |= {new.day} if new.kind.is_break and new.kind != old.kind else set()
            connection.execute(delete(break_).where(break_.c.id.in_(changed)))
            self._series.store(connection, list(changed.values()))
        return gainers

    def _paired(self, stored: list[Entry]) -> list[Entry]:
        """One key's, by date. Each takes the earliest partner, in its own currency first."""
        entries = list(map(self._alone, stored))
        for is_strict in (True, False):
            for later, entry in enumerate(entries):
                earlier = next((at for at in range(later) if self._fit(entries[at], entry, is_strict)), None)
                if earlier is not None:
                    statement, ledger = (
                        entry.statement or entries[earlier].statement,
                        entry.ledger or entries[earlier].ledger,
                    )
                    assert statement
                    assert ledger
                    kind, differences = self._rules.judge(statement, ledger)
                    for at in (earlier, later):
                        entries[at] = replace(
                            entries[at],
                            kind=kind,
                            statement=statement,
                            ledger=ledger,
                            differences=differences,
                        )
        return entries

    def _alone(self, entry: Entry) -> Entry:
        [(side, half)] = entry.own_halves()
        may_wait = entry.is_edge and len(self._ranks) - 1 - self._ranks[entry.day] < self._later_dates
        statement, ledger = (half if side == each else None for each in SIDES)
        kind = Class.PENDING if may_wait else missing(side)
        return replace(entry, kind=kind, statement=statement, ledger=ledger, differences=())

    def _fit(self, earlier: Entry, later: Entry, is_strict: bool) -> bool:
        halves = [half for entry in (earlier, later) for half in (entry.statement, entry.ledger) if half]
        return (
            len(halves) == len(SIDES)
            and bool(earlier.statement) != bool(later.statement)
            and (earlier.is_edge or later.is_edge)
            and self._ranks[later.day] - self._ranks[earlier.day] <= self._later_dates
            and (halves[0].currency == halves[1].currency or not is_strict)
        )
