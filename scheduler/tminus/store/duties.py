"""Duties: what a handler owes for a date, and whether any of its runs has delivered."""

from collections.abc import Sequence
from datetime import date
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table, and_, exists, select, update

from tminus.core.accounting import Json
from tminus.store.checkpoints import digest
from tminus.store.moving_tables import call
from tminus.store.runs import Request
from tminus.store.tables import duty


class Outcome(StrEnum):
    OPEN = "OPEN"
    DONE = "DONE"
    SKIPPED = "SKIPPED"
    ABANDONED = "ABANDONED"


def same_duty(table: Table, other: Any) -> ColumnElement[bool]:
    """`other` is a run, a request or a duty, or another table's columns."""
    return and_(same_slot(table, other), table.c.member == other.member)


def same_slot(table: Table, other: Any) -> ColumnElement[bool]:
    return and_(table.c.name == other.name, table.c.slot == other.slot)


def is_by_time(slot: str) -> bool:
    """A slot is a business date, or for a handler that fires several times a day a planned time."""
    return "T" in slot


def new(request: Request, needs: Sequence[str], **values: Any) -> Json:
    key = {name: getattr(request, name) for name in ("name", "slot", "member", "business_date", "planned_at")}
    fresh = {"outcome": Outcome.OPEN, "is_fired": False, "due_by": None, "is_late": False}
    return key | fresh | {"needs": list(needs)} | values


def key_of(owed: Any) -> str:
    return digest(owed.name, owed.slot, owed.member)


def was_done_by_an_executor(connection: Connection, request: Request) -> bool:
    """No instance shows that, so a job that has taken the executor's place would load the date again."""
    was_called = exists().where(call.c.errand == key_of(request))
    return bool(
        connection.scalar(
            select(duty.c.name).where(same_duty(duty, request), duty.c.outcome == Outcome.DONE, was_called)
        )
    )


def members(connection: Connection, name: str, slot: str) -> list[str]:
    return sorted(connection.scalars(select(duty.c.member).filter_by(name=name, slot=slot)))


def close(connection: Connection, which: ColumnElement[bool], outcome: Outcome) -> int:
    """What is done stays done."""
    undone = update(duty).where(which, duty.c.outcome != Outcome.DONE, duty.c.outcome != outcome)
    return connection.execute(undone.values(outcome=outcome, due_by=None, is_late=False)).rowcount


def done_by_member(connection: Connection, name: str, day: date | None) -> dict[str, bool]:
    """Of several fires on one date, one that is done is enough."""
    query = select(duty.c.member, duty.c.outcome).filter_by(name=name, business_date=day).distinct()
    done: dict[str, bool] = {}
    for member, outcome in connection.execute(query):
        done[member] = done.get(member, False) or outcome == Outcome.DONE
    return dict(sorted(done.items()))
