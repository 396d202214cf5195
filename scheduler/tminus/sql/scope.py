"""The SQL for an instance's own rows: removing them, and comparing them before and after."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy import ColumnElement, Connection, TableClause, func, select
from sqlalchemy.schema import CreateTableAs

from tminus.batch.values.fields import Kind
from tminus.sql.plan import Plan


def clear(connection: Connection, plan: Plan) -> int:
    table = _table(plan, plan.table.name, plan.table.schema)
    return connection.execute(sa.delete(table).where(*_in_scope(connection, plan, table))).rowcount


def snapshot(connection: Connection, plan: Plan) -> Callable[[Sequence[str], Sequence[str]], dict[str, int]]:
    """The function that is returned takes the key's columns and the filled ones."""
    table, old = (
        _table(plan, plan.table.name, plan.table.schema),
        _table(plan, f"tminus_old_{uuid.uuid4().hex}"),
    )
    in_scope = _in_scope(connection, plan, table)
    # In two statements, as DDL takes no bound values.
    connection.execute(CreateTableAs(select(table).where(sa.false()), old.name, temporary=True))
    connection.execute(sa.insert(old).from_select(list(plan.table.fields), select(table).where(*in_scope)))

    def common(names: Sequence[str]) -> int:
        """How many rows the old day and the new have alike in these columns."""
        sides = [
            select(
                *(_comparable(connection, plan, side.c[name]) for name in names),
                sa.literal(new).label("tminus_new"),
            )
            for new, side in enumerate((old, table))
        ]
        both = sa.union_all(sides[0], sides[1].where(*in_scope)).subquery()
        news = func.sum(both.c.tminus_new)
        alike = sa.case((2 * news < func.count(), news), else_=func.count() - news).label("alike")
        groups = select(alike).group_by(*(both.c[name] for name in names)).subquery()
        return int(connection.scalar(select(func.sum(groups.c.alike))) or 0)

    def compare(key: Sequence[str], filled: Sequence[str]) -> dict[str, int]:
        before = connection.execute(select(func.count()).select_from(old)).scalar_one()
        after = connection.execute(select(func.count()).where(*in_scope)).scalar_one()
        same = common([name for name in filled if name not in plan.incidental]) if before and filled else 0
        kept = common(key) if before and key else same
        return {"added": after - kept, "removed": before - kept, "altered": kept - same}

    return compare


def _table(plan: Plan, name: str, schema: str | None = None) -> TableClause:
    return sa.table(name, *map(sa.column, plan.table.fields), schema=schema)


def _in_scope(connection: Connection, plan: Plan, table: TableClause) -> list[ColumnElement[bool]]:
    assert plan.target.scope
    conditions = []
    for name, text in plan.target.scope.items():
        if plan.table.fields[name].kind == Kind.INSTANT and connection.dialect.name == "postgresql":
            text += "Z"
        # Without a type, so that the database reads the text as the column's.
        conditions.append(table.c[name] == sa.type_coerce(text, sa.types.NullType()))
    return conditions


def _comparable(connection: Connection, plan: Plan, column: ColumnElement[Any]) -> ColumnElement[Any]:
    kind = plan.table.fields[column.name].kind
    if kind == Kind.TEXT and connection.dialect.name == "mysql":
        return sa.cast(column, sa.BINARY).label(column.name)  # its collation may ignore case
    return sa.cast(column, sa.Text).label(column.name) if kind == Kind.JSON else column
