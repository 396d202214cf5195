"""Brings the outbox's messages to the broker: each at least once, and in their order."""

from functools import partial
from typing import Any

from sqlalchemy import Connection, delete, func, select

from tminus.core.accounting import Json
from tminus.core.status import State
from tminus.runners import broker
from tminus.schedule.policy import parameters_of
from tminus.store import messages, runs
from tminus.store.broker_tables import message
from tminus.store.lease import SERVICE
from tminus.store.repository import Repository
from tminus.store.tables import COUNT_COLUMNS, execution, owner, run

_BATCH = 500
_NEXT = select(message).where(~message.c.is_reply).order_by(message.c.id).limit(_BATCH)
_FIRST_SERVICE = select(func.min(owner.c.token)).filter_by(role=SERVICE)


def relay(repository: Repository) -> None:
    """Of several services one does it, and a command only where there is none."""
    database = repository.db
    if database.read(lambda connection: connection.scalar(_FIRST_SERVICE)) not in (None, repository.token):
        return
    while not repository.stop.is_set() and (due := database.read(_due)):
        sent: list[int] = []
        try:
            with broker.connected(repository.settings) as connection:
                producer = connection.Producer()
                # Whoever asks for a reply has made its queue.
                for name, is_exchange in {
                    (row.exchange or row.routing_key, bool(row.exchange))
                    for row, _ in due
                    if not row.is_reply
                }:
                    broker.ensured(connection, name, is_exchange)
                for row, body in due:
                    _publish(producer, row, body)
                    sent.append(row.id)
        finally:
            if sent:
                database.write(partial(_forget, sent))


def publish(producer: Any, body: str | bytes, **options: Any) -> None:
    text = {"content_type": "application/json", "content_encoding": "utf-8"}
    producer.publish(body, delivery_mode=2, confirm_timeout=30, **text, **options)


def _forget(numbers: list[int], connection: Connection) -> None:
    connection.execute(delete(message).where(message.c.id.in_(numbers)))


def _publish(producer: Any, row: Any, body: str | bytes) -> None:
    ids = {"message_id": row.message_id} | (
        {"correlation_id": row.correlation_id} if row.correlation_id else {}
    )
    publish(producer, body, exchange=row.exchange, routing_key=row.routing_key, **ids)


def _due(connection: Connection) -> list[tuple[Any, str | bytes]]:
    found: list[tuple[Any, str | bytes]] = [(row, row.body) for row in connection.execute(_NEXT)]
    replies = connection.execute(select(message).where(message.c.is_reply).order_by(message.c.id)).all()
    if replies:
        is_open = run.c.not_before.is_not(None) | run.c.state.in_((State.RUNNING, State.INTERRUPTED))
        unended = set(connection.scalars(select(run.c.id).where(is_open)))
        for row in (row for row in replies if unended.isdisjoint(row.awaits or ())):
            found.append((row, messages.encode(_result(connection, row.awaits)) if row.awaits else row.body))
    return found


def _result(connection: Connection, numbers: list[int]) -> Json:
    lines = []
    for row in runs.find(connection, run.c.id.in_(numbers)):
        launched = select(execution).filter_by(run_id=row.id).order_by(execution.c.job_execution_id)
        latest = {each.job_instance_id: each for each in connection.execute(launched)}.values()
        counts = {
            name: sum(getattr(each, column) for each in latest) for name, column in COUNT_COLUMNS.items()
        }
        member = parameters_of(row.member) if row.member else {}
        lines.append(
            {"run_id": row.id, "name": row.name, "business_date": row.business_date, **member}
            | {"status": row.state, "message": row.message or "", **counts}
        )
    states = [line["status"] for line in lines]
    unusual = (state for state in states if state not in (State.COMPLETED, State.REFUSED))
    return {
        "status": next(unusual, State.COMPLETED if State.COMPLETED in states else State.REFUSED),
        "runs": lines,
    }
