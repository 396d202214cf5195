"""Launches by message, as Spring's JobLaunchingGateway does."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta
lazy import kombu

from tminus.core.errors import Refused, UsageError, describe
from tminus.core.logs import log
from tminus.core.parameters import as_text, parse_parameters
from tminus.messaging.relay import publish
from tminus.operations import running
from tminus.operations.desk import Desk
from tminus.operations.orders import Order
from tminus.runners import broker
from tminus.store import messages
from tminus.store.outbox import safe

_LARGEST = 64 << 10
_Short = Annotated[str, Meta(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f]*$")]


class Launch(msgspec.Struct, forbid_unknown_fields=True):
    name: _Short
    date: _Short | None = None
    parameters: dict[_Short, str | int | bool] = {}
    reload: bool = False
    reason: str | None = None
    id: _Short | int | None = None
    reply_to: _Short | None = None


def listen(open_desk: Callable[[], Desk]) -> None:
    """Until the service stops. A message is acknowledged once its runs are in the database."""
    repository = open_desk().repository
    name = repository.settings.messaging.launch_queue or ""
    with broker.connected(repository.settings, **broker.own_unacknowledged(name)) as connection:
        dead = kombu.Queue(f"{name}.dead")

        def take(delivered: Any) -> None:
            body = broker.body_of(delivered)
            if reason := _launch(open_desk(), body, delivered.properties):
                log.warning("a launch message is refused", reason=reason, queue=dead.name)
                letter = {"reason": reason, "body": body[:_LARGEST].decode(errors="replace")}
                publish(connection.Producer(), messages.encode(letter), routing_key=dead.name, declare=[dead])
            delivered.ack()

        broker.take_back_unacknowledged(connection)
        with connection.Consumer([kombu.Queue(name)], on_message=take, prefetch_count=1):
            while not repository.stop.is_set():
                with suppress(TimeoutError):
                    connection.drain_events(timeout=1)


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
        numbers = [each["run_id"] for each in running.trigger(desk, order, f"message {own_id or order}")]
    except (msgspec.DecodeError, UnicodeError, UsageError, Refused) as error:
        reason = safe(describe(error) if isinstance(error, UsageError | Refused) else str(error))
    if reply_to:
        refusal: dict[str, object] = {"status": "MALFORMED", "message": reason, "runs": []}
        reply = messages.row(reply_to, refusal, correlation_id=correlation, is_reply=True, awaits=numbers)
        desk.repository.db.write(lambda connection: messages.add(connection, [reply]))
    return reason


def _plain(given: object) -> str | None:
    text = "" if given is None else str(given)
    return text if text and text.isprintable() and len(text.encode()) <= 255 else None
