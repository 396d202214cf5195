"""The table that takes a layout's rows."""

from typing import Any

import sqlalchemy as sa

from tminus.core.parameters import ACCOUNT
from tminus.files.declared.columns import Column, Date, Integer, Money, Text, Time
from tminus.files.declared.formulas import DIGITS
from tminus.files.declared.layout import Layout

_KEY_LENGTH = 64


def table_for(layout: Layout, name: str, metadata: sa.MetaData, accounts: bool) -> sa.Table:
    scope: dict[str, Any] = {"business_date": sa.Date} | ({ACCOUNT.name: sa.String(90)} if accounts else {})
    columns = [
        sa.Column(
            column.stored,
            _sql_type(layout, column),
            nullable=not (column.filled or column.name in layout.key),
            info={"sensitive": column.sensitive},
        )
        for column in layout.named.values()
        if column.stored not in scope
    ]
    key = dict.fromkeys([*scope, *(layout.named[part].stored for part in layout.key)])
    index = sa.PrimaryKeyConstraint(*key) if layout.key else sa.Index(f"{name}_scope", *key)
    fixed = (sa.Column(column, kind, nullable=False) for column, kind in scope.items())
    return sa.Table(name, metadata, *fixed, *columns, index)


def _sql_type(layout: Layout, column: Column) -> Any:
    match column:
        case Money():
            return sa.Numeric(DIGITS, layout.scale_of([column.name]))
        case Integer():
            return sa.BigInteger
        case Time():
            return sa.DateTime(timezone=column.has_zone)
        case Date():
            return sa.Date
    length = column.length if isinstance(column, Text) else None
    length = length or (_KEY_LENGTH if column.name in layout.key else None)
    return sa.String(length) if length else sa.Text
