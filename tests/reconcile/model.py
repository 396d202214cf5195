"""Reconciliation in plain Python: one clean pass over all dates, sharing no code with the product."""

from collections import Counter, defaultdict
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import NamedTuple

FIELDS = ("currency", "amount", "fee", "status")
WINDOW = timedelta(minutes=30)


class Row(NamedTuple):
    side: str
    key: str | None
    time: datetime
    currency: str = "CNY"
    amount: Decimal = Decimal("1.00")
    fee: Decimal | None = None
    status: str = "PAID"

    @property
    def day(self) -> date:
        return self.time.date()

    @property
    def is_at_an_edge(self):
        since = self.time - datetime.combine(self.day, time())
        return since <= WINDOW or since >= timedelta(1) - WINDOW


def verdict(one, other):
    return next(
        (f"{name}_differs" for name in FIELDS if getattr(one, name) != getattr(other, name)), "matched"
    )


def missing(row):
    return "missing_in_ledger" if row.side == "statement" else "missing_in_statement"


def classify(rows, days, later_dates):
    """A class for each row of the reconciled `days`, as a list of pairs."""
    groups, found, lone = defaultdict(list), [], defaultdict(list)
    for row in sorted((row for row in rows if row.day in days), key=lambda row: row.day):
        if row.status == "PAYOUT":
            found.append((row, "excluded"))
        elif not row.key:
            found.append((row, missing(row)))
        else:
            groups[row.day, row.key].append(row)
    for (_day, key), group in groups.items():
        if len(group) > len({row.side for row in group}):
            found += [(row, "duplicate") for row in group]
        elif len(group) == 2:
            found += [(row, verdict(*group)) for row in group]
        else:
            lone[key] += group
    for group in lone.values():
        found += _across_days(group, sorted(days).index, len(days), later_dates)
    return found


def _across_days(rows, rank, count, later_dates):
    found = {}
    for needs_currency in (True, False):
        for later in rows:
            for earlier in rows:
                if (
                    0 < rank(later.day) - rank(earlier.day) <= later_dates
                    and not found.keys() & {earlier, later}
                    and earlier.side != later.side
                    and (earlier.is_at_an_edge or later.is_at_an_edge)
                    and (earlier.currency == later.currency or not needs_currency)
                ):
                    found[earlier] = found[later] = verdict(earlier, later)
    for row in rows:
        may_wait = row.is_at_an_edge and count - 1 - rank(row.day) < later_dates
        found.setdefault(row, "pending" if may_wait else missing(row))
    return list(found.items())


def figures(classified):
    totals = Counter()
    for row, kind in classified:
        for measure, figure in (("rows", 1), ("amount", row.amount), ("fee", row.fee or 0)):
            totals[row.day, kind, row.currency, f"{row.side}_{measure}"] += figure
    return {key: figure for key, figure in totals.items() if figure}
