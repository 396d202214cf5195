"""What pages and the API are sent, checked."""

import datetime
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from tminus.core.parameters import parse_parameters
from tminus.operations import records
from tminus.operations.orders import Order
from tminus.web.visitors import AtDesk

_EmptyIsNone = BeforeValidator(lambda given: given or None)  # a form sends its empty fields too
Day = Annotated[datetime.date, Field(ge=datetime.date(1970, 1, 1), le=datetime.date(9000, 1, 1))]
MaybeDay = Annotated[Day | None, _EmptyIsNone]
Word = Annotated[Annotated[str, Field(pattern=r"^[\w .:+-]{1,100}$")] | None, _EmptyIsNone]
Text = Annotated[Annotated[str, Field(max_length=2000, pattern=r"^[^\x00]*$")] | None, _EmptyIsNone]
Count = Annotated[int, Field(ge=0, le=10**9)]


class Asked(BaseModel):
    """A date is 2027-01-03, 20270103 or T-2."""

    date: Word = None
    first: Word = None
    last: Word = None
    at: Word = None
    reload: bool = False
    force: bool = False
    reason: Text = None

    def order(self, name: str, parameters: list[str]) -> Order:
        given = parse_parameters(parameters)
        return Order(
            name,
            self.date,
            self.first,
            self.last,
            given,
            self.reload,
            self.reason,
            force=self.force,
            at=self.at,
        )


class RunForm(Asked):
    parameters: Text = None  # KEY=VALUE on each line

    def order_for(self, name: str) -> Order:
        asked = (
            self.model_copy(update={"date": self.first, "first": None})
            if self.first and not self.last
            else self
        )
        return asked.order(name, list(filter(None, map(str.strip, (self.parameters or "").splitlines()))))


class RunBody(Asked):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    name: Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")]
    first: Word = Field(None, alias="from")
    last: Word = Field(None, alias="to")
    parameters: dict[str, str] = {}

    def as_order(self) -> Order:
        return self.order(self.name, [f"{name}={value}" for name, value in self.parameters.items()])


class Why(BaseModel):
    reason: Text = None


class NewCron(Why):
    cron: Text = None


class NewCronBody(Why):
    cron: Text


class Abandoning(Why):
    remove_rows: bool = False


class Stopping(BaseModel):
    force: bool = False


class Dismissing(Why):
    ids: Annotated[
        list[Annotated[str, Field(pattern=r"^\w{1,19}$", coerce_numbers_to_str=True)]],
        BeforeValidator(lambda given: given if isinstance(given, list) else [given]),
        Field(description='Of rejects, or "all".'),
    ]


class Resolving(Why):
    ids: Annotated[list[Annotated[str, Field(pattern=r"^\w{1,16}$")]], Field(max_length=900)] = []
    reopen: bool = False


class _Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelled filter must not pass for none
    name: Word = None
    date: Word = Field(None, description="2027-01-03, 20270103 or T-2.")
    status: Word = Field(None, description="Of runs and executions; of the audit trail, the action.")
    before: int | None = Field(None, gt=0, lt=1 << 63, description="The last number seen.")
    limit: int = Field(records.PAGE, ge=1, le=500)


def _filter(desk: AtDesk, given: Annotated[_Wanted, Query()]) -> records.Filter:
    wanted = records.filter_of(desk, given.name, given.date, given.status, given.limit)
    return replace(wanted, before=given.before)


Filtered = Annotated[records.Filter, Depends(_filter)]
