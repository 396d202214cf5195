"""A small table of payments, and its rows as users' code may take them."""

from dataclasses import dataclass
from decimal import Decimal

import pydantic
from sqlalchemy import Column, Date, MetaData, Numeric, String, Table


def table(name="t"):
    return Table(
        name,
        MetaData(),
        Column("business_date", Date, primary_key=True),
        Column("id", String(4), primary_key=True),
        Column("amount", Numeric(8, 2)),
    )


def stored(trial, name="t"):
    return {key: Decimal(amount) for key, amount in trial.query(f"SELECT id, amount FROM {name}")}


@dataclass
class Plain:
    id: str
    amount: Decimal


class Model(pydantic.BaseModel):
    id: str
    amount: Decimal = pydantic.Field(gt=-100)
