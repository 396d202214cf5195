"""Launches by message, as Spring's JobLaunchingGateway does."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from sqlalchemy import Connection, insert, select

from tminus.core.errors import Refused, UsageError, describe
from tminus.core.logs import log
from tminus.core.parameters import as_text, parse_parameters
from tminus.messaging.intake import intake
from tminus.messaging.relay import publish
from tminus.operations import running
from tminus.operations.access import Access
from tminus.operations.desk import Desk
from tminus.operations.listed import listed_desk
from tminus.operations.orders import Order
from tminus.runners import broker
from tminus.runners.listing import Listing
from tminus.store import messages, runs
from tminus.store.checkpoints import digest
from tminus.store.outbox import safe
from tminus.store.repository import Repository
from tminus.store.tables import receipt

_LARGEST = 64 << 10
_Short = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class Launch(msgspec.Struct, forbid_unknown_fields=True):
    name: _Short
    date: _Short | None = None
    parameters: dict[_Short, str | int | bool] = {}
    reload: bool = False
    reason: Annotated[str, Meta(pattern=r"^[^\x00]*$")] | None = None
    id: _Short | int | None = None
    reply_to: _Short | None = None


def listen(repository: Repository, listing: Callable[[], Listing]) -> None:
    """Until the service stops. A message is acknowledged once its runs are in the database."""
    name = repository.settings.messaging.launch_queue or ""
    with intake(repository.settings, name, most_held=1) as queue:
        while not repository.stop.is_set():
            if not (delivery := queue.take(1)):
                continue
            desk = listed_desk(repository, listing(), "message", Access())
            if reason := _launch(desk, delivery.body, delivery.properties):
                dead = broker.ensured(queue.connection, f"{name}.dead").name
                log.warning("a launch message is refused", reason=reason, queue=dead)
                letter = {"reason": reason, "body": delivery.body[:_LARGEST].decode(errors="replace")}
                publish(queue.connection.Producer(), messages.encode(letter), routing_key=dead)
            queue.acknowledge()


def _launch(desk: Desk, body: bytes, properties: dict[str, Any]) -> str | None:
    """Returns why it is refused."""
    reply_to, correlation = (_plain(properties.get(name)) for name in ("reply_to", "correlation_id"))
    reason, numbers = None, None
    try:
        if len(body) > _LARGEST:
            raise UsageError(f"a message may have {_LARGEST:,} bytes")
        asked = msgspec.json.decode(body, type=Launch)
        own_id = _plain(asked.id) or _plain(properties.get("message_id"))
        reply_to, correlation = reply_to or _plain(asked.reply_to), correlation or own_id
        if not own_id and not (asked.date or "").replace("-", "").isdigit():
            raise UsageError(
                'a message needs an "id", or a date as in 2027-01-03, so that a repeat can be told'
            )
        given = parse_parameters(
            [f"{name}={as_text(value)}" for name, value in sorted(asked.parameters.items())]
        )
        order = Order(asked.name, asked.date, parameters=given, reload=asked.reload, reason=asked.reason)
        key = f"message {own_id or order}"
        seen = {"id": digest(key), "content": digest(repr(order))}
        if desk.repository.db.read(partial(_content_of, seen["id"])) not in (None, seen["content"]):
            raise UsageError(f"the id {own_id} has come before, with other content")
        numbers = [each["run_id"] for each in running.trigger(desk, order, key)]
        runs.in_turn(desk.repository, partial(_keep_receipt, seen))
    except (msgspec.DecodeError, UnicodeError, UsageError, Refused) as error:
        reason = safe(describe(error) if isinstance(error, UsageError | Refused) else str(error))
    if reply_to:
        refusal: dict[str, object] = {"status": "MALFORMED", "message": reason, "runs": []}
        reply = messages.row(reply_to, refusal, correlation_id=correlation, is_reply=True, awaits=numbers)
        desk.repository.db.write(lambda connection: messages.add(connection, [reply]))
    return reason


def _content_of(receipt_id: str, connection: Connection) -> Any:
    return connection.scalar(select(receipt.c.content).filter_by(id=receipt_id))


def _keep_receipt(seen: dict[str, str], connection: Connection) -> None:
    if not _content_of(seen["id"], connection):
        connection.execute(insert(receipt), seen)


def _plain(given: object) -> str | None:
    text = "" if given is None else str(given)
    return text if text and text.isprintable() and len(text.encode()) <= 255 else None
