"""Job events, for other systems."""

import json
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from tminus.core.accounting import Json
from tminus.core.settings import Settings
from tminus.store import messages
from tminus.store.tables import counts_of, execution, instance


def announce(connection: Connection, settings: Settings, execution_id: int, event: str, more: Json) -> None:
    if not (exchange := settings.messaging.events_exchange):
        return
    query = select(execution, instance.c.job_name, instance.c.parameters).where(
        execution.c.job_execution_id == execution_id,
        execution.c.job_instance_id == instance.c.job_instance_id,
    )
    found = connection.execute(query).one()
    body = {
        "id": (number := messages.new_id()),
        "event": event,
        "at": datetime.now(UTC),
        "job": found.job_name,
        "business_date": found.day,
        "parameters": json.loads(found.parameters),
        "execution_id": execution_id,
        "run_id": found.run_id,
        "purpose": found.purpose,
        **more,
        **(vars(counts_of(found)) if more else {}),
    }
    key = f"job.{event}.{found.job_name}".encode()[:255].decode(errors="ignore")
    messages.add(connection, [messages.row(key, body, exchange=exchange, message_id=number)])
