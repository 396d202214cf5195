"""Decides whether an instance's rows can be deleted without touching anybody else's."""

from sqlalchemy import Connection

from tminus.batch.context import JobContext
from tminus.core.errors import UsageError
from tminus.store import checkpoints, tables
from tminus.store.checkpoints import Edition
from tminus.store.database import Database
from tminus.store.executions import instance_name
from tminus.store.journal import Target


def refuse_unsafe_scope(
    context: JobContext, database: Database, target: Target, connection: Connection
) -> None:
    if not target.scope:
        raise UsageError(
            f"no column of {target.name} says which rows belong to {context.instance_name}, so they "
            "cannot be replaced or removed; fill one from an identifying parameter, as in "
            'columns={"day": Param("date")}'
        )
    row = tables.checkpoint.c
    writers = checkpoints.find(
        connection,
        (row.target == target.name) & (row.database_name == database.name),
        (row.state == Edition.LIVE) & (row.written_count > 0),
    )
    for other in writers:
        is_mine = (other.job_name, other.job_key) == (context.job_name, context.parameters.key)
        if not is_mine and _overlap(other.scope, target):
            raise UsageError(
                f"the rows of {context.instance_name} in {target.name} cannot be told from those of "
                f"{instance_name(other.job_name, other.instance)}; give both writers a column that sets them "
                'apart, as in columns={"bank": Const("A")}, scope=["business_date", "bank"]'
            )


def _overlap(marks: dict[str, str], target: Target) -> bool:
    """Rows are out of a scope only if a column holds another value in them. A database may ignore case."""
    shared = marks.keys() & target.scope.keys()
    return all(marks[name].casefold().rstrip() == target.scope[name].casefold().rstrip() for name in shared)
