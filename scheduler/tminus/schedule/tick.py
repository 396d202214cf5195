"""One pass of the scheduler. The time is passed in, so that a test can play a year in seconds."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, exists, select

from tminus.core.status import State
from tminus.schedule import alerts, endings, fires
from tminus.schedule.dispatch import Dispatcher
from tminus.store.tables import Moment, duty, handler, owner, run

_NOW = bindparam("now", type_=Moment())
_HAS_WORK = select(
    exists().where(handler.c.next_fire <= _NOW)
    | exists().where(run.c.not_before <= _NOW)
    | exists().where(run.c.state == State.INTERRUPTED)
    | exists().where(duty.c.due_by <= _NOW)
    | ~exists().where(owner.c.token == bindparam("token"))
)


def has_work(connection: Connection, token: str, now: datetime) -> bool:
    """All that an idle service asks."""
    return bool(connection.scalar(_HAS_WORK, {"now": now, "token": token}))


def tick(connection: Connection, dispatcher: Dispatcher, now: datetime) -> list[Any]:
    """Returns the runs to start."""
    endings.conclude_interrupted(connection, dispatcher.schedules, now)
    fires.fire_due(connection, now)
    claimed = dispatcher.claim(connection, now)
    alerts.watch_deadlines(connection, now)
    return claimed
