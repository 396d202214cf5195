"""The chunks that a reload has staged, as opaque bytes, so that one table serves every target."""

from collections.abc import Iterator

from sqlalchemy import Connection, insert, select

from tminus.store.checkpoints import Checkpoint
from tminus.store.tables import stage

_PART_BYTES = 1 << 20  # far below any server's limit on a statement


def put(connection: Connection, checkpoint: Checkpoint, data: bytes) -> None:
    for part, start in enumerate(range(0, len(data), _PART_BYTES)):
        place = {"checkpoint_id": checkpoint.id, "chunk": checkpoint.version, "part": part}
        connection.execute(insert(stage), place | {"data": data[start : start + _PART_BYTES]})


def chunks(connection: Connection, checkpoint: Checkpoint) -> Iterator[bytes]:
    mine = stage.c.checkpoint_id == checkpoint.id
    for number in connection.scalars(
        select(stage.c.chunk).where(mine, stage.c.part == 0).order_by("chunk")
    ).all():
        yield b"".join(
            connection.scalars(select(stage.c.data).where(mine, stage.c.chunk == number).order_by("part"))
        )
