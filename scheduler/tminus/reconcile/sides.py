"""Side: one of the two things that are matched, and the query that gives its rows for a date."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from sqlalchemy import Table

from tminus.batch.code.statements import Statement, query
from tminus.batch.job import Job
from tminus.core.errors import TminusError, UsageError, suggest
from tminus.core.parameters import ACCOUNT, as_text
from tminus.reconcile.column_types import Holds, float_as_text, holds, sqlite_is_unfit, sqlite_within
from tminus.reconcile.entries import FIELDS
from tminus.sql.fillers import Const
from tminus.store.database import Database
from tminus.store.repository import DEFAULT

KEY_MARK = "\x1f"  # between the parts of a key
_ALSO_NAMED = ("source_file", "source_line", ACCOUNT.name)


@dataclass(frozen=True, eq=False)
class Side:
    """`source` is a Table, a table's name, or a query that uses :date, or :day_start and :day_end."""

    source: Table | str
    _: KW_ONLY
    columns: Mapping[str, str | Const] = field(default_factory=dict)  # where its names differ from the step's
    time: str | None = None
    day: str | None = None  # a table's column for the date, if not business_date or `time`
    zone: str | None = None  # of its times that have no offset, if not the step's
    exclude: str | None = None  # a condition in SQL
    summed: bool = False
    loaded_by: Job | None = None
    database: str = DEFAULT

    def __post_init__(self) -> None:
        if not isinstance(self.source, Table | str) or not isinstance(self.loaded_by, Job | None):
            raise UsageError('a Side takes a table or a query, and as loaded_by a Job, as in Side("ledger")')
        if self.is_query and not re.search(r":(date|day_start|day_end)\b", str(self.source)):
            raise UsageError(
                "a Side's query must pick the date's rows, with :date, or :day_start and :day_end"
            )

    @property
    def is_query(self) -> bool:
        return isinstance(self.source, str) and len(self.source.split()) > 1


@dataclass(frozen=True)
class Day:
    start: datetime
    end: datetime  # both have the step's zone, if it has one


class Selection:
    """A side's rows of one date, under the names that reconciliation uses."""

    def __init__(
        self,
        name: str,
        side: Side,
        database: Database,
        day: Day,
        values: Mapping[str, Any],
        key: Sequence[str],
        compare: Sequence[str],
    ) -> None:
        self.name, self.side, self.database = name, side, database
        self._quote = database.backend.engine.dialect.identifier_preparer.quote_identifier
        self.values = {**values, "day_start": self._bound(day.start), "day_end": self._bound(day.end)}
        for edge, moment in vars(day).items():
            self.values[f"tminus_utc_{edge}"] = f"{moment.astimezone(UTC) if moment.tzinfo else moment:%F %T}"
        for unknown in sorted(side.columns.keys() - (known := {*FIELDS, *key, *_ALSO_NAMED})):
            raise UsageError(
                f"the {name}'s columns= has {unknown!r}, which is not used; {suggest(unknown, known)}"
            )
        self._from = (
            f"({str(side.source).strip().rstrip(';')}\n) tminus_rows" if side.is_query else self._table()
        )
        self._types = self._describe()
        self._where = [] if side.is_query else self._of_the_day()
        parts = [f"NULLIF({self._text(self._column(part))}, '')" for part in key]
        self.key = self._joined(parts)
        self.fields = {each: self._column(each, each in (*compare, "amount")) for each in FIELDS}
        self.excluded = f"CASE WHEN ({side.exclude}\n) THEN 1 ELSE 0 END" if side.exclude else "0"
        self._floats = [each for each in ("amount", "fee") if self._may_be_a_float(each)]
        if side.time and self._holds(side.time) == Holds.INSTANT and not day.start.tzinfo:
            raise UsageError(
                f'the {name}\'s {side.time} has a zone, so say where the day ends, as in zone="UTC"'
            )

    @property
    def has_floats(self) -> bool:
        return bool(self._floats)

    def has(self, column: str) -> bool:
        return column.lower() in self._types

    def select(self, columns: str, *conditions: str) -> str:
        where = " AND ".join(f"({each})" for each in (*self._where, *conditions))
        return f"SELECT {columns} FROM {self._from}" + f" WHERE {where}" * bool(where)

    def rows(self, identity: Sequence[str], *conditions: str) -> str:
        """All as text, which every database gives exactly."""
        columns = self.fields | {
            "time": self._found(self.side.time) if self.side.time else "NULL",
            "file": self._column("source_file", False),
            "line": self._column("source_line", False),
        }
        shown = {"key": self.key, **{name: self._text(sql) for name, sql in columns.items()}}
        shown |= {name: float_as_text(self.database.backend.kind, columns[name]) for name in self._floats}
        shown["identity"] = self._joined(
            [self._text(self._found(each)) for each in identity] or [self._text("NULL")]
        )
        shown["excluded"] = self._text(self.excluded)
        return self.select(
            ", ".join(f"{sql} AS {self._quote(name)}" for name, sql in shown.items()), *conditions
        )

    def _table(self) -> str:
        source = self.side.source
        if isinstance(source, Table):
            return self.database.backend.engine.dialect.identifier_preparer.format_table(source)
        return ".".join(self._quote(part) if not part.isidentifier() else part for part in source.split("."))

    def _describe(self) -> dict[str, tuple[str, Holds]]:
        probe = Statement(f"SELECT * FROM {self._from} LIMIT 0")
        try:
            found = self.database.read(
                lambda connection: probe.run(connection, self.values).cursor.description
            )
        except TminusError as error:
            if type(error) is not TminusError:
                raise
            raise UsageError(f"cannot read the {self.name} ({error}); check its Side in the job") from None
        return {each[0].lower(): (each[0], holds(self.database.backend.kind, each[1])) for each in found}

    def _holds(self, column: str) -> Holds:
        self._found(column)
        return self._types[column.lower()][1]

    def _may_be_a_float(self, name: str) -> bool:
        column = self.side.columns.get(name, name)
        kind = self._holds(column) if isinstance(column, str) and self.has(column) else Holds.OTHER
        if kind == Holds.SINGLE:
            raise UsageError(
                f"the {self.name}'s {column} is a 4-byte float, which loses cents; store it as a decimal"
            )
        return kind in (Holds.DOUBLE, Holds.ANYTHING)

    def _checked(self, column: str, wanted: Holds) -> str:
        """Compared with a date, anything else would leave its row out of every day."""
        kind, sql, found = self._holds(column), self._found(column), ""
        if kind == Holds.ANYTHING:
            probe = f"SELECT {sql} FROM {self._from} WHERE {sqlite_is_unfit(sql, wanted)} LIMIT 1"
            if not (rows := query(self.database, probe, {})):
                return sql
            found = f", found {rows[0][0]!r}"
        elif kind == wanted or (kind, wanted) == (Holds.INSTANT, Holds.TIME):
            return sql
        what = "dates (for times, use time=)" if wanted == Holds.DATE else "times, as in 2027-01-03 14:05:00"
        raise UsageError(
            f"the {self.name}'s {column} must hold {what}{found}; or give its Side a query that converts it"
        )

    def _of_the_day(self) -> list[str]:
        side = self.side
        if day := side.day or (self.has("business_date") and "business_date"):
            conditions = [f"{self._checked(day, Holds.DATE)} = :date"]
        elif side.time and self._holds(side.time) == Holds.DATE:
            conditions = [f"{self._found(side.time)} = :date"]
        elif side.time:
            column, is_text = self._checked(side.time, Holds.TIME), self._holds(side.time) == Holds.ANYTHING
            conditions = [
                sqlite_within(column) if is_text else f"{column} >= :day_start AND {column} < :day_end"
            ]
        else:
            raise UsageError(
                f'say which rows of the {self.name} are of the date, with day="..." or time="..."'
            )
        if ACCOUNT.name in self.values:
            conditions.append(f"{self._column(ACCOUNT.name)} = :account")
        return conditions

    def _bound(self, moment: datetime) -> str:
        """As text, which a column reads in its own way: PostgreSQL drops the offset where it has no zone."""
        moment = moment.astimezone(ZoneInfo(self.side.zone)) if self.side.zone else moment
        if self.database.backend.kind == "postgresql":
            return str(moment)
        # In SQLite a time is text, and the bare date sorts before every way to write midnight.
        return str(moment.date() if moment.time() == time() else moment.replace(tzinfo=None))

    def _column(self, name: str, is_needed: bool = True) -> str:
        given = self.side.columns.get(name, name)
        if isinstance(given, Const):
            self.values[f"tminus_{self.name}_{len(self.values)}"] = as_text(given.value)
            return f":tminus_{self.name}_{len(self.values) - 1}"
        return self._found(given) if is_needed or self.has(given) or name in self.side.columns else "NULL"

    def _found(self, column: str) -> str:
        if not self.has(column):
            hint = suggest(column, [name for name, _type in self._types.values()])
            cure = f'name it with columns={{"{column}": "..."}}' + ", or leave it out of compare" * (
                column in FIELDS
            )
            cure = "correct its Side" if column in (self.side.time, self.side.day) else cure
            raise UsageError(f"the {self.name} has no column {column!r} ({hint}); {cure}")
        return self._quote(self._types[column.lower()][0]).replace("%%", "%").replace(":", r"\:")

    def _text(self, sql: str) -> str:
        return f"CAST({sql} AS {'CHAR' if self.database.backend.kind == 'mysql' else 'TEXT'})"

    def _joined(self, parts: Sequence[str]) -> str:
        """NULL if a part is."""
        if self.database.backend.kind == "mysql":
            return f"""CONCAT({f", '{KEY_MARK}', ".join(parts)})"""
        return f" || '{KEY_MARK}' || ".join(parts)
