"""Figures for a monitor, by handler."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, bindparam, case, exists, func, select

from tminus.core.accounting import Json
from tminus.operations.board import schedules_of
from tminus.operations.desk import Desk
from tminus.schedule import roster, workers
from tminus.store.duties import Outcome, same_slot
from tminus.store.tables import duty

_other: Any = duty.alias()
_LAST_COMPLETED = (
    select(duty.c.business_date)
    .where(duty.c.name == bindparam("name"), duty.c.business_date.is_not(None))
    .where(~exists().where(same_slot(_other, duty.c), _other.c.outcome != Outcome.DONE))
    .order_by(duty.c.slot.desc())
    .limit(1)
)


def gauges(desk: Desk) -> dict[str, Json]:
    def read(connection: Connection) -> dict[str, Json]:
        schedules = schedules_of(desk, known := roster.rows(connection))
        slots = workers.slots_by_queue(connection)
        is_late = case((duty.c.is_late | (duty.c.due_by <= datetime.now(UTC)), 1), else_=0)
        owed = select(duty.c.name, func.count(), func.sum(is_late)).group_by(duty.c.name)
        owed = owed.where(duty.c.name.in_(schedules), duty.c.outcome == Outcome.OPEN)
        counts = {name: {"open": count, "late": int(late)} for name, count, late in connection.execute(owed)}
        return {
            name: counts.get(name, {"open": 0, "late": 0})
            | {"last_completed": connection.scalar(_LAST_COMPLETED, {"name": name})}
            | {"worker_slots": slots[schedules[name].queue] if desk.repository.settings.broker_url else None}
            | {"paused": bool(row.pause), "next_fire": None if row.pause else row.next_fire}
            for name, row in known.items()
            if name in schedules
        }

    return desk.repository.db.read(read)
