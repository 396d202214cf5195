"""Reading and closing rejects, in the database where their step wrote."""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from itertools import batched
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, select, update

from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Checkpoint, Edition
from tminus.store.database import Database
from tminus.store.repository import Repository
from tminus.store.tables import reject


class RejectState(StrEnum):
    OPEN = "open"
    APPLIED = "applied"
    DISMISSED = "dismissed"


def of_instance(
    repository: Repository, job_name: str, job_key: str, closed_too: bool = False
) -> Iterator[Any]:
    """The live edition's rejects, by step, file and line. Each row has its `step_name` too."""
    live, databases = _live(repository, job_name, job_key)
    query = (
        select(reject, tables.checkpoint.c.step_name)
        .where(reject.c.checkpoint_id == tables.checkpoint.c.id, live)
        .where(*([] if closed_too else [reject.c.state == RejectState.OPEN]))
        .order_by(tables.checkpoint.c.step_name, reject.c.file_name, reject.c.line)
    )
    for database in databases:
        with database.connect_for_rows() as connection:
            yield from connection.execution_options(reading=True, yield_per=2000).execute(query)


def open_ones(connection: Connection, checkpoint: Checkpoint, ids: Collection[int]) -> list[Any]:
    query = select(reject).filter_by(checkpoint_id=checkpoint.id, state=RejectState.OPEN)
    batches = batched(sorted(ids), 10_000, strict=False)
    rows = [row for batch in batches for row in connection.execute(query.where(reject.c.id.in_(batch)))]
    return sorted(rows, key=lambda row: (row.file_name, row.line))


def count_applied(repository: Repository, job_name: str, job_key: str) -> int:
    live, databases = _live(repository, job_name, job_key)
    query = select(func.count()).where(
        reject.c.checkpoint_id == tables.checkpoint.c.id, live, reject.c.state == RejectState.APPLIED
    )
    return sum(database.read(lambda connection: connection.scalar(query)) or 0 for database in databases)


def _live(repository: Repository, job_name: str, job_key: str) -> tuple[ColumnElement[bool], list[Database]]:
    """The instance's live checkpoints, and where they stand."""
    live = checkpoints.of_instance(job_name, job_key) & (tables.checkpoint.c.state == Edition.LIVE)
    copies = repository.db.read(lambda connection: checkpoints.find(connection, live))
    return live, list(map(repository.database, sorted({copy.database_name for copy in copies})))


def close(
    connection: Connection, texts: Mapping[int, str | None], state: RejectState, by: str, note: str
) -> None:
    """`texts` has each one's id, and what it was mended to."""
    values = {"state": state, "closed_by": by, "closed_at": tables.now(), "note": note}
    if rows := [values | {"number": number, "mended": text} for number, text in texts.items()]:
        connection.execute(update(reject).filter_by(id=bindparam("number")), rows)
