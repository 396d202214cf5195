"""What reconciliation has recorded: summaries, breaks, and their resolutions."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select, update

from tminus.core.accounting import Json, figure_text
from tminus.core.masking import masked
from tminus.reconcile.entries import Summary
from tminus.reconcile.sides import KEY_MARK
from tminus.store.break_tables import IS_OPEN, break_, reconciled, resolution, series
from tminus.store.database import Database
from tminus.store.tables import execution

_PAGE = 5000
_INTERNAL = ("id", "series", "job_name", "lone_key", "is_edge", "ordinal")
COLUMNS = [column.name for column in break_.columns if column.name not in _INTERNAL]


def days(connection: Connection, *conditions: ColumnElement[bool]) -> list[Any]:
    query = select(reconciled, *series.c["job_name", "step_name", "parameters", "sensitive"])
    query = query.where(reconciled.c.series == series.c.series, *conditions)
    return list(
        connection.execute(
            query.order_by(series.c.parameters, series.c.step_name, reconciled.c.business_date)
        )
    )


def classes_of(connection: Connection, execution_ids: Sequence[int]) -> dict[str, int] | None:
    """As they stand now, over the instances of these executions."""
    instances = select(execution.c.job_instance_id).where(execution.c.job_execution_id.in_(execution_ids))
    counts = [
        Summary.of(day.summary).classes
        for day in days(connection, reconciled.c.job_instance_id.in_(instances))
    ]
    return {kind: sum(each[kind] for each in counts) for kind in counts[0]} if counts else None


def of_day(series_id: str, day: date) -> ColumnElement[bool]:
    return (break_.c.series == series_id) & (break_.c.business_date == day)


def open_count(connection: Connection, series_id: str, day: date) -> int:
    return connection.scalar(select(func.count()).where(of_day(series_id, day), IS_OPEN)) or 0


def listed(
    database: Database,
    *conditions: ColumnElement[bool],
    hidden: Collection[str] = (),
    skip: int = 0,
    limit: int | None = None,
) -> Iterator[Json]:
    """In a steady order, with no transaction left open."""
    row = break_.c
    order = select(row.id).where(*conditions).order_by(row["class"], row.match_key, row.break_id)
    numbers = database.read(lambda connection: list(connection.scalars(order.offset(skip).limit(limit))))
    for start in range(0, len(numbers), _PAGE):
        page = numbers[start : start + _PAGE]
        query = select(row.id, *row[tuple(COLUMNS)]).where(row.id.in_(page))
        found = {each[0]: each[1:] for each in database.read(lambda c, query=query: c.execute(query).all())}  # type: ignore[misc]
        for values in filter(None, map(found.get, page)):
            shown = dict(zip(COLUMNS, map(_shown, values), strict=True))
            yield hiding(shown, hidden)


def hiding(values: Json, hidden: Collection[str]) -> Json:
    """Of a break, or of a line of the summary: a class with one row would give it away."""
    found = ((name, values[name]) for name in hidden if values.get(name))
    return values | {name: masked(value) if isinstance(value, str) else None for name, value in found}


def resolve(connection: Connection, break_ids: Sequence[str], by: str | None, note: str | None) -> None:
    """With nobody `by`, they are open again."""
    values = {"resolved_by": by, "resolved_at": by and datetime.now(UTC), "note": note}
    connection.execute(delete(resolution).where(resolution.c.break_id.in_(break_ids)))
    if by:
        connection.execute(insert(resolution), [{"break_id": each, **values} for each in break_ids])
    connection.execute(update(break_).where(break_.c.break_id.in_(break_ids)).values(**values))


def _shown(value: Any) -> Any:
    if isinstance(value, Decimal):
        return figure_text(value if "." in f"{value:f}" else value + Decimal("0.00"))
    return value.replace(KEY_MARK, ", ") if isinstance(value, str) else value
