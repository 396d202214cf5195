"""Entries as rows of tminus_break."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, insert, select

from tminus.core.accounting import Json
from tminus.reconcile.entries import Class, Entry, Half
from tminus.store.break_tables import SIDES, break_, resolution
from tminus.store.checkpoints import digest

_HALF = ("date", "rows", "currency", "amount", "fee", "status", "time")
_RESOLUTION = ("resolved_by", "resolved_at", "note")


@dataclass(frozen=True)
class Series:
    """One step of one job, for one account, over all dates."""

    id: str
    job_name: str

    def store(self, connection: Connection, entries: Sequence[Entry]) -> None:
        """A break that was resolved is again, if its values are the same."""
        rows = [self._row(entry) for entry in entries]
        known = select(resolution).where(resolution.c.break_id.in_({row["break_id"] for row in rows}))
        resolved = {each.break_id: each._asdict() for each in connection.execute(known)}
        blank = dict.fromkeys(_RESOLUTION)
        if rows:
            connection.execute(insert(break_), [row | resolved.get(row["break_id"], blank) for row in rows])

    def _row(self, entry: Entry) -> Json:
        halves = entry.statement, entry.ledger
        values = repr((str(entry.kind), entry.key, entry.ordinal, *(half and half.values for half in halves)))
        return {
            "series": self.id,
            "job_name": self.job_name,
            "business_date": entry.day,
            "break_id": digest(self.id, values)[:16],
            "class": entry.kind,
            "is_break": entry.kind.is_break,
            "differences": ",".join(entry.differences) or None,
            "match_key": entry.key,
            **{
                f"{side}_{name}": half and getattr(half, name)
                for side, half in zip(SIDES, halves, strict=True)
                for name in _HALF
            },
            "statement_file": entry.statement and entry.statement.file,
            "statement_line": entry.statement and entry.statement.line,
            "lone_key": digest(self.id, entry.key or "") if entry.is_lone else None,
            "is_edge": entry.is_edge,
            "ordinal": entry.ordinal,
        }


def entry_of(row: Any) -> Entry:
    values = row._mapping
    statement, ledger = (
        Half(*(values[f"{side}_{name}"] for name in _HALF)) if values[f"{side}_date"] else None
        for side in SIDES
    )
    if statement:
        statement.file, statement.line = row.statement_file, row.statement_line
    differences = tuple(row.differences.split(",")) if row.differences else ()
    traits = bool(row.lone_key), row.is_edge, row.ordinal
    return Entry(
        row.business_date, Class(values["class"]), row.match_key, statement, ledger, differences, *traits
    )
