"""The checkpoint row: a step's position and counts, and the fence against a replaced owner."""

import hashlib
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, insert, select, update

from tminus.core.accounting import Counts, Json
from tminus.core.errors import LeaseLost
from tminus.store.tables import checkpoint as table
from tminus.store.tables import count_values, counts_of


class Edition(StrEnum):
    """A reload stages a new edition of an instance, which then replaces the live one."""

    LIVE = "live"
    STAGING = "staging"
    REPLACED = "replaced"


@dataclass(frozen=True)
class Checkpoint:
    job_name: str
    job_key: str
    step_name: str
    edition: int
    state: Edition
    instance: Json  # the identifying parameters
    database_name: str
    target: str  # the names of its tables
    scope: list[tuple[str, Json]]  # each table, and the values that all its rows there hold
    holder: str
    epoch: int
    tally: Json  # the holder's step execution: its id and its own counts
    definition: str = ""  # a digest of how a reload staged its chunks
    version: int = 0
    lap: int = 0  # how often the step has completed before: one that runs again starts afresh
    position: Json | None = None
    carried: str | None = None  # JSON: the contexts and the writer's state
    counts: Counts = Counts()  # noqa: RUF009 (it is frozen)
    dismissed_count: int = 0

    @property
    def id(self) -> str:
        # Not the instance's number: the row must keep its meaning if the repository is ever lost.
        return digest(self.job_name, self.job_key, self.step_name, str(self.edition))

    @property
    def base_name(self) -> str:
        """The step's name, without a partition's."""
        return self.step_name.partition(":")[0]

    def values(self, *names: str) -> Json:
        values = {name: getattr(self, name) for name in names or vars(self)}
        return values if "counts" not in values else count_values(values.pop("counts")) | values


_STORED = [field.name for field in fields(Checkpoint) if field.name != "counts"]
_FENCED_UPDATE = update(table).where(
    table.c.id == bindparam("same_id"),
    table.c.epoch == bindparam("same_epoch"),
    table.c.version == bindparam("same_version"),
)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]


def of_instance(job_name: str, job_key: str) -> ColumnElement[bool]:
    return (table.c.job_name == job_name) & (table.c.job_key == job_key)


def of_step(step_name: str) -> ColumnElement[bool]:
    """Its own, and those of its partitions."""
    return (table.c.step_name == step_name) | table.c.step_name.startswith(f"{step_name}:", autoescape=True)


def find(connection: Connection, *conditions: ColumnElement[bool], lock: bool = False) -> list[Checkpoint]:
    query = select(table).where(*conditions).order_by(table.c.edition, table.c.step_name)
    rows = connection.execute(query.with_for_update() if lock else query)
    return [
        Checkpoint(counts=counts_of(row), **{name: getattr(row, name) for name in _STORED}) for row in rows
    ]


def add(connection: Connection, checkpoint: Checkpoint) -> Checkpoint:
    connection.execute(insert(table), {"id": checkpoint.id, **checkpoint.values()})
    return checkpoint


def advance(connection: Connection, previous: Checkpoint, **changes: Any) -> Checkpoint:
    """Change the row, on condition that nobody else has since `previous`."""
    following = replace(previous, version=previous.version + 1, **changes)
    fence = {"same_id": previous.id, "same_epoch": previous.epoch, "same_version": previous.version}
    if not connection.execute(_FENCED_UPDATE, following.values("version", *changes) | fence).rowcount:
        raise LeaseLost
    return following


def fence_out(connection: Connection, holder: str, *conditions: ColumnElement[bool]) -> list[Checkpoint]:
    held = find(connection, table.c.holder == holder, *conditions, lock=True)
    return [advance(connection, checkpoint, epoch=checkpoint.epoch + 1) for checkpoint in held]


def copy(connection: Connection, truth: Checkpoint) -> None:
    """Bring the repository's copy of another database's checkpoint up to date; never backwards."""
    known = find(connection, table.c.id == truth.id, lock=True)
    if not known:
        add(connection, truth)
    elif (known[0].epoch, known[0].version) < (truth.epoch, truth.version):
        connection.execute(update(table).where(table.c.id == truth.id), truth.values())
