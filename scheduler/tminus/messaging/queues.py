"""QueueReader and QueueWriter: a broker's queue as a step's input or output. A message is one JSON value."""

import json
import time
from collections.abc import Generator
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection, select

from tminus.batch.chunks import Chunk, OpenReader, OpenWriter, Origin, Reader, Writer
from tminus.batch.code.faults import Faults
from tminus.batch.code.function_writer import OpenFunction
from tminus.batch.steps import chunk_step_in
from tminus.batch.values.fields import Shape
from tminus.batch.values.matching import Mismatch, match
from tminus.core.accounting import Json, Reject
from tminus.core.errors import BadItem, UsageError
from tminus.core.names import checked_broker_name
from tminus.messaging.intake import Delivery, Intake, intake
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
        step = chunk_step_in(faults.step.job.definition.step(faults.step.name.partition(":")[0]))
        if step and step.output.paths(faults.step):
            raise UsageError(
                f"once acknowledged, the messages of {self.queue} would exist only in a half-written file; "
                "write them to a table, and export that in a later step"
            )
        return _OpenQueue(self, faults, shape, database)


class _OpenQueue(OpenReader):
    reads_in_turn = True

    def __init__(self, reader: QueueReader, faults: Faults, shape: Shape, database: Database) -> None:
        self._reader, self._job, self._database = reader, faults.step.job, database
        self._shape, self._mismatch = shape, lru_cache(64)(self._mismatch_of)

    def chunks(self, size: int, position: Json | None) -> Generator[Chunk]:
        size, count = min(size, _MOST_HELD), (position or {}).get("items", 0)
        with intake(self._job.repository.settings, self._reader.queue, size) as queue:
            while held := self._gather(queue, size):
                yield self._chunk(held, count)
                queue.acknowledge()
                count += len(held)

    def _gather(self, queue: Intake, size: int) -> list[Delivery]:
        held, idle = list[Delivery](), self._reader.idle_seconds
        began = last = time.monotonic()
        while len(held) < size and (now := time.monotonic()) - last < idle:
            if held and now - began > _CHUNK_SECONDS:
                break
            self._job.check()
            if delivery := queue.take(min(idle, 1)):
                held.append(delivery)
                last = time.monotonic()
        return held

    def _chunk(self, held: list[Delivery], before: int) -> Chunk:
        name, read = self._reader.queue, list(map(self._read, held))
        known = self._receipts([key for key, _item, fault in read if not fault])
        items, places, rejects, receipts = list[Any](), list[int](), list[Reject](), list[Json]()

        def origin(place: int) -> Origin:
            return (
                name,
                before + place + 1,
                held[place].body.decode(errors="backslashreplace").replace("\0", "\\x00"),
            )

        for place, (key, item, fault) in enumerate(read):
            content = digest(json.dumps(item, sort_keys=True, default=str))
            if not fault and known.get(key, content) != content:
                fault = "has the id of an earlier message, but other content"
            if fault:
                _name, number, text = origin(place)
                rejects.append(Reject(name, number, None, fault, text))
            elif key not in known:
                known[key] = content
                receipts.append({"id": key, "content": content})
                items.append(item)
                places.append(place)
        position, repeats = {"items": before + len(held)}, len(held) - len(items) - len(rejects)
        return Chunk(items, lambda row: origin(places[row]), position, rejects, repeats, receipts=receipts)

    def _read(self, delivery: Delivery) -> tuple[str, Any, str]:
        """Its key and its item, or what is wrong with it: a message that raised would block all behind it."""
        try:
            if len(delivery.body) > _LARGEST:
                raise ValueError(f"it has over {_LARGEST:,} bytes")
            exact = dict.fromkeys(("parse_float", "parse_constant"), Decimal)
            item = json.loads(delivery.body.decode(), object_pairs_hook=_object, **exact)  # type: ignore[arg-type]
        except (ValueError, ArithmeticError, RecursionError) as error:
            return "", None, f"cannot be read as JSON: {error}"
        values, field = item if isinstance(item, dict) else {}, self._reader.id_field
        if (own_id := values.get(field) if field else delivery.properties.get("message_id")) in (None, ""):
            what = repr(field) if field else "message_id (or name its id_field)"
            return "", None, f"has no {what}, so a repeat of it could not be told"
        return (
            digest(self._job.name, self._reader.queue, ascii(str(own_id))),
            item,
            self._mismatch(tuple(values)),
        )

    def _mismatch_of(self, names: tuple[str, ...]) -> str:
        try:
            match(names, self._shape)
        except Mismatch as mismatch:
            return str(mismatch)
        return ""

    def _receipts(self, keys: list[str]) -> dict[str, str]:
        query = select(receipt).where(receipt.c.id.in_(keys))
        return self._database.read(
            lambda connection: {row.id: row.content for row in connection.execute(query)}
        )


def _object(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("it has a name twice")
    return found


@dataclass(frozen=True)
class QueueWriter(Writer):
    """Each item goes into the outbox with its chunk, and from there to the broker."""

    queue: str

    def __post_init__(self) -> None:
        checked_broker_name(self.queue)

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenWriter:
        broker.url_of(faults.step.job.repository.settings)

        def write(items: list[Any]) -> None:
            try:
                rows = [messages.row(self.queue, item) for item in items]
            except (TypeError, ValueError, RecursionError) as error:
                raise BadItem(f"cannot be written as JSON: {error}") from None
            if any(len(row["body"].encode()) > _LARGEST for row in rows):
                raise BadItem(f"has over {_LARGEST:,} bytes as JSON")
            if not faults.step.job.options.dry_run:
                messages.add(faults.step.connection, rows)

        return OpenFunction(write, faults, database, uses_database=True)
