"""QueueReader and QueueWriter: a broker's queue as a step's input or output. A message is one JSON value."""

import json
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, select
lazy import kombu

from tminus.batch.chunks import Chunk, OpenReader, OpenWriter, Reader, Writer
from tminus.batch.code.faults import Faults
from tminus.batch.code.function_writer import OpenFunction
from tminus.batch.values.fields import Shape
from tminus.core.accounting import Json, Reject
from tminus.core.errors import BadItem, UsageError
from tminus.core.names import checked_broker_name
from tminus.runners import broker
from tminus.store import messages
from tminus.store.checkpoints import digest
from tminus.store.database import Database
from tminus.store.tables import receipt

_LARGEST = 1 << 20
_MOST_HELD = 30_000  # messages; AMQP counts them in 16 bits
_CHUNK_SECONDS = 10  # a trickle commits too


@dataclass(frozen=True)
class QueueReader(Reader):
    """Reads until the queue has been empty for `idle_seconds`."""

    queue: str
    _: KW_ONLY
    id_field: str | None = None  # what tells messages apart, if not their message_id
    idle_seconds: float = 1

    def __post_init__(self) -> None:
        checked_broker_name(self.queue)
        if not (isinstance(self.idle_seconds, int | float) and 0 < self.idle_seconds <= 3600):
            raise UsageError(f"idle_seconds must lie between 0 and 3600, found {self.idle_seconds!r}")

    @property
    def can_start_over(self) -> bool:
        return False

    def open(self, faults: Faults, shape: Shape, database: Database) -> OpenReader:
        return _OpenQueue(self, faults, database)


class _OpenQueue(OpenReader):
    reads_in_turn = True

    def __init__(self, reader: QueueReader, faults: Faults, database: Database) -> None:
        self._reader, self._job, self._database = reader, faults.step.job, database

    def chunks(self, size: int, position: Json | None) -> Generator[Chunk]:
        name, size, held = self._reader.queue, min(size, _MOST_HELD), list[Any]()
        count = (position or {}).get("items", 0)
        with broker.connected(self._job.repository.settings, **broker.own_unacknowledged(name)) as connection:
            broker.take_back_unacknowledged(connection)
            with connection.Consumer([kombu.Queue(name)], on_message=held.append, prefetch_count=size):
                while self._gather(connection, held, size):
                    yield self._chunk(held, count)
                    for delivered in held:
                        delivered.ack()
                    count += len(held)
                    held.clear()

    def _gather(self, connection: Any, held: list[Any], size: int) -> bool:
        began = last = time.monotonic()
        while len(held) < size and time.monotonic() - last < self._reader.idle_seconds:
            if held and time.monotonic() - began > _CHUNK_SECONDS:
                break
            self._job.check()
            with suppress(TimeoutError):
                connection.drain_events(timeout=min(self._reader.idle_seconds, 1))
                last = time.monotonic()
        return bool(held)

    def _chunk(self, held: list[Any], before: int) -> Chunk:
        name, texts = (
            self._reader.queue,
            [broker.body_of(each).decode(errors="backslashreplace") for each in held],
        )
        read = list(map(self._read, held))
        known = self._receipts([key for key, _item, _fault in read if key])
        items, places, rejects, receipts = list[Any](), list[int](), list[Reject](), list[Json]()
        for place, (key, item, fault) in enumerate(read):
            content = digest(texts[place])
            if key in known and known[key] == content:
                continue
            if key in known:
                fault = "has the id of an earlier message, but other content"
            elif key:
                known[key] = content
                receipts.append({"id": key, "content": content})
            if fault:
                rejects.append(
                    Reject(name, before + place + 1, None, fault, texts[place].replace("\0", "\\x00"))
                )
            else:
                items.append(item)
                places.append(place)
        return Chunk(
            items,
            lambda row: (name, before + places[row] + 1, texts[places[row]]),
            {"items": before + len(held)},
            rejects,
            duplicates=len(held) - len(items) - len(rejects),
            receipts=receipts,
        )

    def _read(self, delivered: Any) -> tuple[str, Any, str]:
        """Its key, its item, and what is wrong with it."""
        body, field, item, fault = broker.body_of(delivered), self._reader.id_field, None, ""
        try:
            if len(body) > _LARGEST:
                raise ValueError(f"it has over {_LARGEST:,} bytes")
            item = json.loads(body.decode(), parse_float=Decimal, parse_constant=Decimal)
        except (ValueError, RecursionError) as error:
            fault = f"is not JSON: {error}"
        own_id = (
            (item.get(field) if isinstance(item, dict) else None)
            if field
            else delivered.properties.get("message_id")
        )
        if own_id in (None, ""):
            what = repr(field) if field else "message_id (or name its id_field)"
            return "", None, fault or f"has no {what}, so a repeat of it could not be told"
        return digest(self._job.name, self._reader.queue, ascii(str(own_id))), item, fault

    def _receipts(self, keys: list[str]) -> dict[str, str]:
        query = select(receipt).where(receipt.c.id.in_(keys))
        return self._database.read(
            lambda connection: {row.id: row.content for row in connection.execute(query)}
        )


@dataclass(frozen=True)
class QueueWriter(Writer):
    """Each item goes into the outbox with its chunk, and from there to the broker."""

    queue: str  # or with an exchange, the routing key
    _: KW_ONLY
    exchange: str | None = None

    def __post_init__(self) -> None:
        for name in (self.queue, *filter(None, [self.exchange])):
            checked_broker_name(name)

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        broker.url_of(faults.step.job.repository.settings)

        def write(items: list[Any]) -> None:
            try:
                rows = [messages.row(self.queue, item, exchange=self.exchange or "") for item in items]
            except (TypeError, ValueError, RecursionError) as error:
                raise BadItem(f"cannot be written as JSON: {error}") from None
            if any(len(row["body"].encode()) > _LARGEST for row in rows):
                raise BadItem(f"has over {_LARGEST:,} bytes as JSON")
            if not faults.step.job.options.dry_run:
                messages.add(faults.step.connection, rows)

        return OpenFunction(write, faults, database, uses_database=True)
