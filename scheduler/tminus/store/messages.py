"""Messages as rows, written in the transaction that caused them and kept until the broker has them."""

import uuid
from collections.abc import Iterable
from typing import Any

import msgspec
from sqlalchemy import Connection, insert

from tminus.core.accounting import Json
from tminus.store.broker_tables import message

encode = msgspec.json.Encoder().encode


def new_id() -> str:
    return uuid.uuid4().hex


def row(routing_key: str, body: Any, **values: Any) -> Json:
    plain = {
        "message_id": new_id(),
        "exchange": "",
        "correlation_id": None,
        "is_reply": False,
        "awaits": None,
    }
    return plain | {"routing_key": routing_key, "body": encode(body).decode()} | values


def add(connection: Connection, rows: Iterable[Json]) -> None:
    if rows := list(rows):
        connection.execute(insert(message), rows)
