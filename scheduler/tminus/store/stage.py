"""The chunks that a reload has staged, as opaque bytes, so that one table serves every target."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Select, insert, select

from tminus.store.checkpoints import Checkpoint
from tminus.store.database import Database
from tminus.store.tables import stage

_PART_BYTES = 1 << 20  # far below any server's limit on a statement


def put(connection: Connection, checkpoint: Checkpoint, data: bytes) -> None:
    for part, start in enumerate(range(0, len(data), _PART_BYTES)):
        place = {"checkpoint_id": checkpoint.id, "chunk": checkpoint.version, "part": part}
        connection.execute(insert(stage), place | {"data": data[start : start + _PART_BYTES]})


def chunks(database: Database, checkpoint: Checkpoint) -> Iterator[bytes]:
    def values(query: Select[Any]) -> list[Any]:
        mine = query.where(stage.c.checkpoint_id == checkpoint.id)
        return database.read(lambda connection: list(connection.scalars(mine)))

    for number in values(select(stage.c.chunk).where(stage.c.part == 0).order_by("chunk")):
        yield b"".join(values(select(stage.c.data).where(stage.c.chunk == number).order_by("part")))
