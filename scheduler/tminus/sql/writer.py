"""TableWriter: which table, and what fills its columns."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from sqlalchemy import Connection, Table, inspect

from tminus.batch.chunks import Redo, Writer
from tminus.batch.code.faults import Faults
from tminus.core.errors import UsageError, suggest
from tminus.core.logs import log
from tminus.sql.fillers import Const, Param
from tminus.store.database import Database
from tminus.store.repository import DEFAULT
lazy from tminus.sql.creation import create
lazy from tminus.sql.open_table import OpenTable
lazy from tminus.sql.plan import Wishes, make_plan
lazy from tminus.sql.stored_table import StoredTable, reflect


@dataclass(frozen=True)
class TableWriter(Writer):
    """Inserts into a Table, which is created if it is missing, or into an existing table given by name."""

    table: Table | str
    _: KW_ONLY
    columns: Mapping[str, str | Param | Const] = field(default_factory=dict)  # a header, or what fills it
    key: Sequence[str] = ()  # what makes a row a duplicate, if not the primary or a unique key
    scope: Sequence[str] = ()  # whose a row is, if not the columns filled from identifying parameters
    ignore: Sequence[str] = ()  # headers to pass over, and columns to leave at their defaults
    floats: Sequence[str] = ()  # float columns that hold no money
    upsert: bool = False  # a stored key with other values is updated, not rejected
    database: str = DEFAULT

    def __post_init__(self) -> None:
        if not isinstance(self.table, Table | str):
            raise UsageError("TableWriter takes a SQLAlchemy Table, or a table's name")
        for option in ("key", "scope", "ignore", "floats"):
            if isinstance(getattr(self, option), str):
                raise UsageError(
                    f"TableWriter's {option} is a list of names, as in {option}=[{getattr(self, option)!r}]"
                )
        for column, filler in self.columns.items():
            if not isinstance(filler, str | Param | Const):
                raise UsageError(
                    f"fill the column {column!r} with a header's name, Param(name) or Const(value)"
                )

    @property
    def redo(self) -> Redo:
        return Redo.SWAP

    @property
    def table_names(self) -> set[str]:
        return {str(self.table).lower().rpartition(".")[2]}

    def open(self, faults: Faults, database: Database, connection: Connection) -> OpenTable:
        step = faults.step
        declared = self.table if isinstance(self.table, Table) else None
        if declared is None:
            stored = self._existing(database, connection)
        else:
            stored = self._created(declared, database, connection, temporary=step.job.options.dry_run)
        wishes = Wishes(declared, self.columns, self.key, self.scope, self.ignore, self.floats, self.upsert)
        plan = make_plan(stored, wishes, step, database.backend.kind)
        if step.partition_name and not plan.is_key_enforced:
            raise UsageError(
                f"partitions write side by side, so only a unique index keeps them from doubling a key; "
                f"have one made on {stored} ({', '.join(plan.keys[0])})"
            )
        execution = step.job.execution
        if not plan.keys and execution and not step.job.options.reload and execution.has_imported_rows():
            raise UsageError(
                f"Spring Batch has written part of this date, and {stored} has no key by which to tell those "
                "rows; to replace them, add --reload --reason TEXT"
            )
        return OpenTable(plan, database, connection)

    def _existing(self, database: Database, connection: Connection) -> StoredTable:
        schema, _, name = str(self.table).rpartition(".")
        ours = ("tminus_", database.settings.table_prefix.lower())
        names = inspect(connection).get_table_names(schema or None)
        # SQL is written in any letter case, and a table has one spelling here, by which scopes are compared.
        spelled = (
            name if name in names else next((known for known in names if known.lower() == name.lower()), name)
        )
        if stored := reflect(connection, _other_schema(connection, schema), spelled, None):
            return stored
        others = [known for known in names if not known.lower().startswith(ours)]
        raise UsageError(
            f"{database.address} has no table {self.table} ({suggest(name, others)}); "
            "have it created, or give the writer a Table to create"
        )

    def _created(
        self, declared: Table, database: Database, connection: Connection, temporary: bool
    ) -> StoredTable:
        schema = _other_schema(connection, declared.schema)
        if stored := reflect(connection, schema, declared.name, declared):
            return stored
        if temporary:
            create(connection, declared, temporary)
        else:
            with database.backend.ddl_lock(connection):
                create(connection, declared, temporary)
            log.info("created a table", table=declared.name)
        stored = reflect(connection, None if temporary else schema, declared.name, declared)
        assert stored
        return stored


def _other_schema(connection: Connection, schema: str | None) -> str | None:
    return None if schema == connection.dialect.default_schema_name else schema or None
