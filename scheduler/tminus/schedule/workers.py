"""The workers that have announced themselves, their room, and what is wrong with them."""

from collections import Counter
from collections.abc import Mapping

from sqlalchemy import Connection, select

from tminus.core.accounting import Json
from tminus.schedule.policy import Schedule
from tminus.store.lease import SERVICE, WORKER
from tminus.store.tables import owner

_NO_WORKER = "a queue has no worker"


def listed(connection: Connection) -> list[Json]:
    rows = connection.execute(
        select(owner).where(owner.c.role.is_not(None)).order_by(owner.c.host, owner.c.pid)
    ).all()
    codes = {row.details["code"] for row in rows if row.role == SERVICE}
    return [
        {"host": row.host, "pid": row.pid, "queues": row.details["queues"], "slots": row.details["slots"]}
        | {"has_other_code": bool(codes) and row.details["code"] not in codes}
        for row in rows
        if row.role == WORKER
    ]


def slots_by_queue(connection: Connection) -> Counter[str]:
    slots = Counter[str]()
    for worker in listed(connection):
        slots.update(dict.fromkeys(worker["queues"], worker["slots"]))
    return slots


def troubles(workers: list[Json], schedules: Mapping[str, Schedule]) -> dict[str, str]:
    """For each cause, a title."""
    served = {queue for worker in workers for queue in worker["queues"]}
    return {
        f"the queue {queue!r} has no worker; start one with: tminus worker --queue {queue}": _NO_WORKER
        for queue in sorted({schedule.queue for schedule in schedules.values()} - served)
    } | {
        f"the worker {worker['pid']} on {worker['host']} has other plugins, or another tminus, than the "
        "service; deploy the same to both": "a worker's code differs"
        for worker in workers
        if worker["has_other_code"]
    }
