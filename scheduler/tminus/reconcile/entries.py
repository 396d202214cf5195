"""What reconciliation finds: entries, each of one class, and their totals."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Context, Decimal
from enum import StrEnum

from tminus.core.accounting import Json, figure_text
from tminus.store.break_tables import SIDES

FIELDS = ("currency", "amount", "fee", "status")  # the first that differs gives the class
EXACT = Context(prec=60)
_MEASURES = ("rows", "amount", "fee")


class Class(StrEnum):
    MATCHED = "matched"
    MISSING_IN_LEDGER = "missing_in_ledger"
    MISSING_IN_STATEMENT = "missing_in_statement"
    CURRENCY_DIFFERS = "currency_differs"
    AMOUNT_DIFFERS = "amount_differs"
    FEE_DIFFERS = "fee_differs"
    STATUS_DIFFERS = "status_differs"
    DUPLICATE = "duplicate"
    PENDING = "pending"
    EXCLUDED = "excluded"

    @property
    def is_break(self) -> bool:
        return self not in (Class.MATCHED, Class.PENDING, Class.EXCLUDED)


@dataclass(slots=True)
class Half:
    """One side's row, or its rows that were summed."""

    date: date
    rows: int
    currency: str | None
    amount: Decimal | None
    fee: Decimal | None
    status: str | None
    time: datetime | None = None
    file: str | None = None
    line: int | None = None
    identity: str | None = None  # by which to find it in its file

    @property
    def values(self) -> tuple[object, ...]:
        amounts = (None if figure is None else figure_text(figure) for figure in (self.amount, self.fee))
        return str(self.date), self.rows, self.currency, *amounts, self.status, str(self.time)


@dataclass(slots=True)
class Entry:
    day: date
    kind: Class
    key: str | None
    statement: Half | None
    ledger: Half | None
    differences: tuple[str, ...] = ()
    is_lone: bool = False  # it has a key, and no partner on its own date
    is_edge: bool = False
    ordinal: int = 0

    def own_halves(self) -> Iterator[tuple[str, Half]]:
        """A partner of another date counts there."""
        for side, half in zip(SIDES, (self.statement, self.ledger), strict=True):
            if half and half.date == self.day:
                yield side, half


@dataclass(frozen=True)
class Rules:
    compare: tuple[str, ...]
    tolerance: Mapping[str, Decimal]

    def judge(self, statement: Half, ledger: Half) -> tuple[Class, tuple[str, ...]]:
        found = tuple(
            name for name in FIELDS if name in self.compare and self._differs(name, statement, ledger)
        )
        return Class(f"{found[0]}_differs") if found else Class.MATCHED, found

    def _differs(self, name: str, statement: Half, ledger: Half) -> bool:
        ours, theirs = getattr(statement, name), getattr(ledger, name)
        if name in self.tolerance and ours is not None and theirs is not None:
            return EXACT.subtract(ours, theirs).copy_abs() > self.tolerance[name]
        return bool(ours != theirs)


def missing(side: str) -> Class:
    """For a row that only `side` has."""
    return Class.MISSING_IN_LEDGER if side == SIDES[0] else Class.MISSING_IN_STATEMENT


@dataclass
class Summary:
    """By class, currency and measure. A pair counts once, under the statement's currency."""

    figures: dict[tuple[str, str | None, str], Decimal] = field(default_factory=lambda: defaultdict(Decimal))

    def add(self, entry: Entry, sign: int = 1) -> None:
        for number, (side, half) in enumerate(entry.own_halves()):
            figures = (EXACT.multiply(sign, each or 0) for each in (half.rows, half.amount, half.fee))
            self.add_rows(entry.kind, side, half.currency, *figures, count=sign * (not number))

    def add_rows(
        self, kind: str, side: str, currency: str | None, *figures: Decimal | int, count: int = 0
    ) -> None:
        names = ("count", *(f"{side}_{measure}" for measure in _MEASURES))
        for name, figure in zip(names, (count, *figures), strict=True):
            self.figures[kind, currency, name] = EXACT.add(self.figures[kind, currency, name], figure)

    def by_currency(self) -> dict[tuple[str | None, str], Decimal]:
        totals: dict[tuple[str | None, str], Decimal] = defaultdict(Decimal)
        for (_kind, currency, name), figure in self.figures.items():
            totals[currency, name] = EXACT.add(totals[currency, name], figure)
        return {key: figure for key, figure in totals.items() if figure and key[1] != "count"}

    @property
    def classes(self) -> dict[str, int]:
        counts = dict.fromkeys(map(str, Class), 0)
        for (kind, _currency, name), figure in self.figures.items():
            counts[kind] += int(figure) * (name == "count")
        return counts

    def as_json(self) -> list[Json]:
        names = ["count", *(f"{side}_{measure}" for side in SIDES for measure in _MEASURES)]
        lines = {(kind, currency) for (kind, currency, _name), figure in self.figures.items() if figure}
        return [
            {"class": str(kind), "currency": currency}
            | {name: _shown(name, self.figures.get((kind, currency, name), Decimal())) for name in names}
            for kind, currency in sorted(
                lines, key=lambda line: (line[1] or "", list(Class).index(Class(line[0])))
            )
        ]

    @classmethod
    def of(cls, lines: list[Json]) -> Summary:
        summary = cls()
        for line in lines:
            for name in line.keys() - {"class", "currency"}:
                summary.figures[line["class"], line["currency"], name] = Decimal(line[name])
        return summary


def _shown(name: str, figure: Decimal) -> int | str:
    return (
        int(figure) if name.endswith(("count", "rows")) else figure_text(EXACT.add(figure, Decimal("0.00")))
    )
