"""Takes messages from a queue, which keeps them until they are acknowledged. Bodies stay bytes."""

import base64
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from tminus.core.settings import Settings
from tminus.runners import broker


@dataclass(frozen=True)
class Delivery:
    body: bytes
    properties: dict[str, Any]


class Intake(ABC):
    def __init__(self, connection: Any) -> None:
        self.connection, self._held = connection, list[Any]()

    @abstractmethod
    def take(self, seconds: float) -> Delivery | None: ...

    @abstractmethod
    def acknowledge(self) -> None:
        """All that it has taken."""


@contextmanager
def intake(settings: Settings, queue: str, most_held: int) -> Iterator[Intake]:
    with broker.connected(settings) as connection:
        is_redis = connection.transport.driver_type == "redis"
        yield _FromRedis(connection, queue) if is_redis else _FromAmqp(connection, queue, most_held)


class _FromAmqp(Intake):
    def __init__(self, connection: Any, queue: str, most_held: int) -> None:
        super().__init__(connection)
        self._taken = 0
        options = {"on_message": self._held.append, "prefetch_count": most_held, "auto_declare": False}
        connection.Consumer([broker.ensured(connection, queue)], **options).consume()

    def take(self, seconds: float) -> Delivery | None:
        with suppress(TimeoutError):
            while self._taken == len(self._held):
                self.connection.drain_events(timeout=seconds)
            message, self._taken = self._held[self._taken], self._taken + 1
            body = message.body or b""
            return Delivery(body.encode() if isinstance(body, str) else bytes(body), message.properties)
        return None

    def acknowledge(self) -> None:
        if self._taken:
            self._held[self._taken - 1].ack(multiple=True)
        del self._held[: self._taken]
        self._taken = 0


class _FromRedis(Intake):
    """Not kombu's consumer, which loses a message if it dies just after the pop, or cannot unwrap it."""

    def __init__(self, connection: Any, queue: str) -> None:
        super().__init__(connection)
        self._client, self._queue, self._aside = connection.default_channel.client, queue, f"{queue}.held"
        # What a dead reader left. One that a living reader holds comes twice, which does no harm.
        while self._client.lmove(self._aside, queue, "LEFT", "RIGHT") is not None:
            pass

    def take(self, seconds: float) -> Delivery | None:
        if (raw := self._client.blmove(self._queue, self._aside, seconds, "RIGHT", "LEFT")) is None:
            return None
        self._held.append(raw)
        with suppress(ValueError, LookupError, TypeError, RecursionError, AttributeError):
            envelope = json.loads(raw)
            properties = envelope["properties"]
            if "delivery_tag" in properties:  # it is kombu's
                is_coded = properties.get("body_encoding") == "base64"
                return Delivery(
                    base64.b64decode(envelope["body"]) if is_coded else envelope["body"].encode(), properties
                )
        return Delivery(raw, {})

    def acknowledge(self) -> None:
        with self._client.pipeline() as pipeline:
            for raw in self._held:
                pipeline.lrem(self._aside, -1, raw)
            pipeline.execute()
        self._held.clear()
