"""Gives each row of a date its class, as far as the date alone can say."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import reduce
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling, Unfit, read_value
from tminus.reconcile.entries import EXACT, Class, Entry, Half, Rules, Summary, missing
from tminus.reconcile.reading import BadValue, add_up
from tminus.reconcile.sides import Day, Side
from tminus.store.break_tables import SIDES

_BARE_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_TIME = Field("time", Kind.TIMESTAMP)


@dataclass(frozen=True)
class Matcher:
    date: date
    day: Day
    window: timedelta
    rules: Rules
    sides: Sequence[Side]
    summary: Summary  # of the rows that make no entry

    def entries(self, *sides: pa.RecordBatch | None) -> Iterator[Entry]:
        """`sides` hold all the rows of some keys."""
        by_key: dict[str | None, tuple[list[Half], list[Half]]] = defaultdict(lambda: ([], []))
        for number, rows in enumerate(self._without_plain_matches(*sides)):
            for row in rows.to_pylist() if rows else ():
                by_key[row["key"]][number].append(self._half(number, row))
        for key, halves in by_key.items():
            alike = Counter[object]()
            for entry in self._of_key(key, *halves):
                if entry.kind == Class.MATCHED:
                    self.summary.add(entry)
                    continue
                values = tuple(half and half.values for half in (entry.statement, entry.ledger))
                entry.ordinal, alike[values] = alike[values], alike[values] + 1
                yield entry

    def _without_plain_matches(self, statement: Any, ledger: Any) -> tuple[Any, Any]:
        """Nearly all rows are: one on each side, and equal. They never become Python objects."""
        if not (statement and ledger):
            return statement, ledger
        partners = pc.index_in(statement["key"], ledger["key"], skip_nulls=True)
        is_plain = pc.and_(partners.is_valid(), _is_single(statement["key"]))
        is_plain = pc.and_(is_plain, _is_single(ledger["key"]).take(partners).fill_null(False))
        for name in self.rules.compare:
            ours, theirs = statement[name], ledger[name].take(partners)
            is_plain = pc.and_(
                is_plain, pc.coalesce(pc.equal(ours, theirs), pc.and_(ours.is_null(), theirs.is_null()))
            )
        is_taken = pc.is_in(pa.arange(0, len(ledger)), partners.filter(is_plain).cast(pa.int64()))
        add_up(self.summary, Class.MATCHED, SIDES[0], statement.filter(is_plain))
        add_up(self.summary, Class.MATCHED, SIDES[1], ledger.filter(is_taken), is_counted=False)
        return statement.filter(pc.invert(is_plain)), ledger.filter(pc.invert(is_taken))

    def _of_key(self, key: str | None, *halves: list[Half]) -> Iterator[Entry]:
        if key is None:
            yield from self._each_alone(None, halves, None)
            return
        if any(len(own) > 1 and not side.summed for own, side in zip(halves, self.sides, strict=True)):
            yield from self._each_alone(key, halves, Class.DUPLICATE)
            return
        statement, ledger = map(_summed, halves)
        if not (statement and ledger):
            is_edge = any(self._is_edge(half.time) for own in halves for half in own)
            for entry in self._each_alone(key, (statement.values(), ledger.values()), None):
                yield replace(entry, is_lone=True, is_edge=is_edge)
            return
        pairs = [(statement.pop(each), ledger.pop(each)) for each in list(statement) if each in ledger]
        if len(statement) == len(ledger) == 1:
            pairs.append((statement.popitem()[1], ledger.popitem()[1]))
        for ours, theirs in pairs:
            kind, differences = self.rules.judge(ours, theirs)
            yield Entry(self.date, kind, key, ours, theirs, differences)
        for entry in self._each_alone(key, (statement.values(), ledger.values()), Class.CURRENCY_DIFFERS):
            yield replace(entry, differences=("currency",))

    def _each_alone(self, key: str | None, halves: Sequence[Any], kind: Class | None) -> Iterator[Entry]:
        for side, own in zip(SIDES, halves, strict=True):
            for half in own:
                yield Entry(
                    self.date,
                    kind or missing(side),
                    key,
                    *((half, None) if side == SIDES[0] else (None, half)),
                )

    def _is_edge(self, time: datetime | None) -> bool:
        edges = (edge.replace(tzinfo=None) for edge in (self.day.start, self.day.end))
        return bool(time and self.window and any(abs(time - edge) <= self.window for edge in edges))

    def _half(self, number: int, row: dict[str, Any]) -> Half:
        has_clock = row["time"] and not _BARE_DATE.fullmatch(row["time"])
        time = self._local(number, row["time"], row["key"]) if has_clock else None
        values = row["currency"], row["amount"], row["fee"], row["status"], time
        return Half(self.date, 1, *values, row["file"], row["line"] and int(row["line"]), row["identity"])

    def _local(self, number: int, text: str, key: str | None) -> datetime:
        """On the clock of the step's zone."""
        zone, its_own = self.day.start.tzinfo, self.sides[number].zone
        try:
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                moment = read_value(text, _TIME, Spelling())
        except Unfit as unfit:
            raise BadValue(SIDES[number], "time", key, f"{unfit}, found {text!r}") from None
        if its_own and not moment.tzinfo:
            moment = moment.replace(tzinfo=ZoneInfo(its_own))
        return (moment.astimezone(zone or UTC) if moment.tzinfo else moment).replace(tzinfo=None)


def _is_single(keys: pa.Array) -> pa.Array:
    counts = pc.value_counts(keys)
    return pc.invert(pc.is_in(keys, counts.field("values").filter(pc.greater(counts.field("counts"), 1))))


def _summed(halves: list[Half]) -> dict[str | None, Half]:
    """By currency."""
    if len(halves) == 1:
        return {halves[0].currency: halves[0]}
    found = {}
    for currency in sorted({half.currency for half in halves}, key=str):
        own = [half for half in halves if half.currency == currency]
        first = min(own, key=lambda half: (half.time or datetime.max, half.identity or "", half.line or 0))
        statuses = "+".join(sorted({half.status for half in own if half.status}))
        amount, fee = (_total([getattr(half, name) for half in own]) for name in ("amount", "fee"))
        found[currency] = replace(first, rows=len(own), amount=amount, fee=fee, status=statuses or None)
    return found


def _total(figures: list[Decimal | None]) -> Decimal | None:
    given = [figure for figure in figures if figure is not None]
    return reduce(EXACT.add, given) if given else None
