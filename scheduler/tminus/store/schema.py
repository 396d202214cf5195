"""Creates and upgrades tminus's own tables, or prints their SQL for a DBA."""

from pathlib import Path

from sqlalchemy import Connection, Dialect, Table, insert, inspect, select
from sqlalchemy.schema import CreateIndex, CreateTable

from tminus.core.errors import UsageError
from tminus.store import access_tables, break_tables, broker_tables, moving_tables, tables  # noqa: F401
from tminus.store.database import Database
from tminus.store.spring_tables import SpringTables

VERSION = "0001"


def ensure(database: Database, spring: SpringTables | None) -> None:
    """`spring` is None for a database that holds data but not the repository."""
    if database.read(lambda connection: _is_current(connection, spring)):
        return
    advice = "give a DBA the output of: tminus schema" + ("" if spring else f" --database {database.name}")
    if not database.settings.create_schema:
        raise UsageError(f"{database.address} lacks tminus's tables, and create_schema is off; {advice}")

    def create(connection: Connection) -> None:
        with database.backend.ddl_lock(connection):
            names = _names(connection)
            _refuse_foreign_tables(database, names, spring)
            if _version(connection, names) not in (None, VERSION):
                migrate(connection, spring)
                names = _names(connection)
            # MySQL commits each of these, so a crash may have left some: make only what is missing.
            for statement in _statements(connection.dialect, spring, names | _indexes(connection, spring)):
                connection.exec_driver_sql(statement)
            if _version(connection, _names(connection)) is None:
                # MySQL's lock ends before this commits, so the next in line may get here too.
                stamp = insert(tables.version).prefix_with("IGNORE", dialect="mysql")
                connection.execute(stamp.values(version_num=VERSION))

    try:
        database.write(create)
    except UsageError as error:
        if error.__cause__ is None:
            raise
        raise UsageError(f"tminus cannot create its tables ({error}); {advice}") from error


def script(dialect: Dialect, spring: SpringTables | None, grantee: str | None) -> list[str]:
    statements = _statements(dialect, spring, set())
    statements.append(f"INSERT INTO {tables.version.name} (version_num) VALUES ('{VERSION}')")
    if grantee:
        for table in tables_of(spring):
            statements.append(f"GRANT SELECT, INSERT, UPDATE, DELETE ON {table.name} TO {grantee}")
            if dialect.name == "postgresql" and (column := table.autoincrement_column) is not None:
                statements.append(f"GRANT USAGE ON SEQUENCE {table.name}_{column.name}_seq TO {grantee}")
        if spring:
            statements.append(f"GRANT SELECT ON {tables.DAYS_VIEW} TO {grantee}")
    return statements


def migrate(connection: Connection, spring: SpringTables | None) -> None:
    from alembic import command, config, util  # slow to import, and rarely needed

    options = config.Config(attributes={"connection": connection, "prefix": spring and spring.prefix})
    folder = Path(__file__).with_name("migrations")
    options.set_main_option("script_location", str(folder).replace("%", "%%"))
    try:
        command.upgrade(options, "head")
    except util.CommandError:
        raise UsageError("this database was written by a later release of tminus; upgrade tminus") from None


def tables_of(spring: SpringTables | None) -> list[Table]:
    repository = [*spring.metadata.sorted_tables, *tables.in_repository.sorted_tables] if spring else []
    repository.sort(key=lambda table: not spring or table is not spring.mark)
    return [*tables.beside_data.sorted_tables, *repository]


def _statements(dialect: Dialect, spring: SpringTables | None, existing: set[str]) -> list[str]:
    statements = []
    for table in tables_of(spring):
        if table.name.lower() not in existing:
            statements.append(str(CreateTable(table).compile(dialect=dialect)).strip())
        for index in sorted(table.indexes, key=lambda index: str(index.name)):
            if index.name not in existing:
                statements.append(str(CreateIndex(index).compile(dialect=dialect)))
    if spring and tables.DAYS_VIEW not in existing:
        statements.append(f"CREATE VIEW {tables.DAYS_VIEW} AS\n{tables.DAYS_QUERY}")
    return statements


def _is_current(connection: Connection, spring: SpringTables | None) -> bool:
    names = _names(connection)
    wanted = {table.name.lower() for table in tables_of(spring)} | ({tables.DAYS_VIEW} if spring else set())
    return wanted <= names and _version(connection, names) == VERSION


def _refuse_foreign_tables(database: Database, names: set[str], spring: SpringTables | None) -> None:
    if spring is None:
        return
    if spring.instance.name.lower() in names and spring.mark.name.lower() not in names:
        raise UsageError(
            f"{database.address} holds {spring.prefix}* tables that tminus did not make, probably Spring "
            "Batch's; set another table_prefix, or use another database. To copy its history: "
            "tminus import spring-batch URL"
        )
    if tables.DAYS_VIEW in names and not {name.lower() for name in spring.metadata.tables} <= names:
        raise UsageError(f"the repository in {database.address} was made with another table_prefix")


def _names(connection: Connection) -> set[str]:
    inspector = inspect(connection)
    return {name.lower() for name in (*inspector.get_table_names(), *inspector.get_view_names())}


def _indexes(connection: Connection, spring: SpringTables | None) -> set[str]:
    inspector, ours = inspect(connection), {table.name.lower() for table in tables_of(spring)}
    present = [name for name in inspector.get_table_names() if name.lower() in ours]
    return {str(index["name"]).lower() for name in present for index in inspector.get_indexes(name)}


def _version(connection: Connection, names: set[str]) -> str | None:
    return connection.scalar(select(tables.version)) if tables.version.name in names else None
