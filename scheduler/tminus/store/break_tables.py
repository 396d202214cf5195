"""The tables of reconciliation."""

from decimal import Decimal
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Dialect,
    Index,
    Integer,
    Numeric,
    String,
    Table,
    Text,
    TypeDecorator,
)

from tminus.core.accounting import figure_text
from tminus.store.tables import ID, OPTIONS, TIME, Moment, in_repository

SIDES = ("statement", "ledger")
DIGITS, PLACES = 30, 8


class Amount(TypeDecorator[Decimal]):
    """SQLite gets it as text, which it cannot round."""

    impl = Numeric(DIGITS, PLACES)
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> Any:
        return dialect.type_descriptor(Text() if dialect.name == "sqlite" else Numeric(DIGITS, PLACES))

    def process_bind_param(self, value: Decimal | None, dialect: Dialect) -> Any:
        return figure_text(value) if value is not None and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(value)


def _half(side: str) -> list[Column[Any]]:
    kinds: dict[str, Any] = {
        "date": Date,
        "rows": BigInteger,
        "currency": Text,
        "amount": Amount,
        "fee": Amount,
        "status": Text,
        "time": TIME,
    }
    return [Column(f"{side}_{name}", kind) for name, kind in kinds.items()]


def _resolution_columns() -> list[Column[Any]]:
    return [Column("resolved_by", String(200)), Column("resolved_at", Moment), Column("note", Text)]


# One step of one job, for one account, over all dates. Its row is the lock under which its dates change.
series = Table(
    "tminus_series",
    in_repository,
    Column("series", String(32), primary_key=True),
    Column("job_name", String(100), nullable=False),
    Column("step_name", String(100), nullable=False),
    Column("parameters", Text, nullable=False),
    Column("sensitive", JSON),  # the columns of its breaks that a viewer sees masked
    **OPTIONS,
)

reconciled = Table(
    "tminus_reconciled",
    in_repository,
    Column("series", String(32), primary_key=True),
    Column("business_date", Date, primary_key=True),
    Column("job_instance_id", BigInteger, nullable=False),
    Column("summary", JSON, nullable=False),
    Column("report", Text),  # its path, without the ending
    Index("tminus_reconciled_instance", "job_instance_id"),
    Index("tminus_reconciled_date", "business_date"),
    **OPTIONS,
)

break_ = Table(
    "tminus_break",
    in_repository,
    Column("id", ID, primary_key=True),
    Column("series", String(32), nullable=False),
    Column("job_name", String(100), nullable=False),
    Column("business_date", Date, nullable=False),
    Column("break_id", String(16), nullable=False),  # the same for as long as its values are
    Column("class", String(24), nullable=False),
    Column("is_break", Boolean, nullable=False),
    Column("differences", String(40)),
    Column("match_key", Text),
    *(column for side in SIDES for column in _half(side)),
    Column("statement_file", Text),
    Column("statement_line", BigInteger),
    *_resolution_columns(),
    Column("lone_key", String(32)),  # a digest, if it has no partner on its own date
    Column("is_edge", Boolean, nullable=False),
    Column("ordinal", Integer, nullable=False),  # among rows that are alike
    Index("tminus_break_date", "series", "business_date"),
    Index("tminus_break_open", "resolved_at", "is_break", "business_date"),
    Index("tminus_break_lone", "lone_key"),
    Index("tminus_break_id", "break_id"),
    **OPTIONS,
)

IS_OPEN = break_.c.is_break & break_.c.resolved_at.is_(None)

OF_ITS_DAY = (break_.c.series == reconciled.c.series) & (break_.c.business_date == reconciled.c.business_date)

resolution = Table(
    "tminus_resolution",
    in_repository,
    Column("break_id", String(16), primary_key=True),
    *_resolution_columns(),
    **OPTIONS,
)
