"""Creates a job's table, with types that keep every value exactly."""

from typing import Any

from sqlalchemy import Column, Connection, ForeignKeyConstraint, MetaData, Table, types
from sqlalchemy.dialects import mysql
from sqlalchemy.schema import CreateTable

from tminus.core.errors import UsageError


class _Named(types.UserDefinedType[str]):
    cache_ok = True

    def __init__(self, name: str) -> None:
        self.name = name

    def get_col_spec(self, **_options: Any) -> str:
        return self.name


def create(connection: Connection, declared: Table, temporary: bool) -> None:
    """A temporary one, for a dry run, ends with the connection."""
    dialect, metadata = connection.dialect, MetaData(naming_convention=declared.metadata.naming_convention)
    for other in declared.metadata.tables.values():  # foreign keys need the tables that they point at
        other.to_metadata(metadata)
    table = metadata.tables[declared.key]
    for column in table.columns:
        column.type = _exact_type(column, dialect.name)
    if dialect.name == "mysql":
        # The usual collations take "a" for "A", and "a " for "a".
        collation = "utf8mb4_nopad_bin" if getattr(dialect, "is_mariadb", False) else "utf8mb4_0900_bin"
        if not {"mysql_charset", "mysql_collate"} & table.dialect_kwargs.keys():
            table.dialect_kwargs.update(mysql_charset="utf8mb4", mysql_collate=collation)
        table.dialect_kwargs.setdefault("mysql_engine", "InnoDB")
    if not temporary:
        table.create(connection, checkfirst=True)
        return
    table.schema = None
    for column in table.columns:
        if isinstance(column.type, types.Enum) and dialect.name == "postgresql":
            column.type.create(connection, checkfirst=True)
    no_foreign_keys: list[ForeignKeyConstraint] = []
    statement = str(CreateTable(table, no_foreign_keys).compile(dialect=dialect))
    connection.exec_driver_sql(statement.replace("CREATE TABLE", "CREATE TEMPORARY TABLE", 1))
    for index in table.indexes if dialect.name != "mysql" else ():  # there, it would commit
        index.create(connection)


def _exact_type(column: Column[Any], dialect: str) -> types.TypeEngine[Any]:
    kind = column.type
    is_decimal = isinstance(kind, types.Numeric) and not isinstance(kind, types.Float)
    size = (
        f"({kind.precision}, {kind.scale or 0})" if isinstance(kind, types.Numeric) and kind.precision else ""
    )
    if dialect == "sqlite":
        # A name that holds TEXT keeps SQLite from turning the value into a float.
        if is_decimal:
            return _Named(f"DECIMAL_TEXT{size}")
        if isinstance(kind, types.JSON | types.Uuid):
            return _Named("JSON_TEXT" if isinstance(kind, types.JSON) else "UUID_TEXT")
        if isinstance(kind, types.Integer):  # SQLite generates the values of an INTEGER key, and of no other
            return types.Integer() if column is column.table.autoincrement_column else types.BigInteger()
    if dialect == "mysql":
        if is_decimal and not size:
            raise UsageError(
                f"MySQL would cut {column} to whole numbers; give its size, as in Numeric(18, 2)"
            )
        if type(kind) in (types.DateTime, types.DATETIME, types.TIMESTAMP):
            return mysql.DATETIME(fsp=6)
        if type(kind) is types.Time:
            return mysql.TIME(fsp=6)
        if type(kind) is types.Float:
            return mysql.DOUBLE()
        if isinstance(kind, types.Uuid):
            return types.String(36)
        if type(kind) is types.String and kind.length is None:
            return mysql.LONGTEXT()
    return kind
