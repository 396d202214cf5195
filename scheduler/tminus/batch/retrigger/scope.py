"""Decides whether an instance's rows can be deleted without touching anybody else's."""

from collections.abc import Sequence

from sqlalchemy import Connection

from tminus.batch.chunks import Scoped
from tminus.batch.context import JobContext
from tminus.core.errors import UsageError
from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Edition
from tminus.store.database import Database
from tminus.store.executions import instance_name
from tminus.store.journal import Target


def distinct(scoped: Sequence[Scoped]) -> list[Scoped]:
    return list({repr((table.target.name, table.target.scope)): table for table in scoped}.values())


def clear_scopes(
    context: JobContext, database: Database, scoped: Sequence[Scoped], connection: Connection
) -> int:
    """The last table first, as its rows may refer to an earlier one's. Returns how many rows went."""
    for table in distinct(scoped):
        refuse_unsafe_scope(context, database, table.target, connection)
    return sum(table.clear_scope(connection) for table in reversed(distinct(scoped)))


def refuse_unsafe_scope(
    context: JobContext, database: Database, target: Target, connection: Connection
) -> None:
    if not target.scope:
        raise UsageError(
            f"no column of {target.name} says which rows belong to {context.instance_name}, so they "
            "cannot be replaced or removed; fill one from an identifying parameter, as in "
            'columns={"day": Param("date")}; for an upsert, it must be part of the key'
        )
    row = tables.checkpoint.c
    writers = checkpoints.find(
        connection,
        row.target.contains(target.name, autoescape=True) & (row.database_name == database.name),
        (row.state == Edition.LIVE) & (row.written_count > 0),
    )
    for other in writers:
        is_mine = (other.job_name, other.job_key) == (context.name, context.parameters.key)
        if not is_mine and any(
            name == target.name and _overlap(marks, target) for name, marks in other.scope
        ):
            raise UsageError(
                f"the rows of {context.instance_name} in {target.name} cannot be told from those of "
                f"{instance_name(other.job_name, other.instance)}; give both writers a column that sets them "
                'apart, as in columns={"bank": Const("A")}, scope=["business_date", "bank"]'
            )


def _overlap(marks: dict[str, str], target: Target) -> bool:
    """Rows are out of a scope only if a column holds another value in them. A database may ignore case."""
    shared = marks.keys() & target.scope.keys()
    return all(marks[name].casefold().rstrip() == target.scope[name].casefold().rstrip() for name in shared)
