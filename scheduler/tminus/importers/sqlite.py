"""Moves a workspace from SQLite to a database server: its history, and the tables that its jobs fill."""

from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
from msgspec.structs import replace
from sqlalchemy import Connection, Table, column, func, insert, inspect, select, table
from sqlalchemy.schema import sort_tables

from tminus.batch.steps import chunk_step_in
from tminus.batch.values.fit import fit_column
from tminus.batch.values.spellings import Spelling
from tminus.core.errors import Refused, TminusError, UsageError
from tminus.core.logs import log
from tminus.operations.desk import Desk
from tminus.sql.bulk import bulk_for
from tminus.sql.bulk.base import RowsRefused
from tminus.sql.creation import create
from tminus.sql.stored_table import StoredTable, reflect
from tminus.store import schema, tables
from tminus.store.eviction import evict_dead_owners
from tminus.store.repository import DEFAULT, Repository

_ROWS = 5000
_AS_STORED = Spelling(".", zone="UTC")


def import_sqlite(desk: Desk, file: Path, leave: Collection[str]) -> dict[str, Any]:
    """In one transaction. Returns the rows by table, and the tables that it leaves."""
    new = desk.repository
    if new.db.backend.kind == "sqlite":
        raise UsageError("first set database_url to the PostgreSQL or MySQL database to move to")
    if not file.is_file():
        raise UsageError(f"there is no file {file}")
    settings = replace(new.settings, database_url=f"sqlite:///{file.resolve()}", create_schema=False)
    ours = [each for each in schema.tables_of(new.spring) if each is not tables.version]
    with Repository(settings) as old:
        evict_dead_owners(old)
        # With its write lock, so that nothing runs there meanwhile.
        with old.db.connect_for_rows() as source, source.begin():
            if source.scalar(select(tables.owner.c.token)):
                raise Refused(f"a service or a run is using {file}; stop it first")
            theirs = set(inspect(source).get_table_names()) - {each.name for each in (*ours, tables.version)}
            filled = new.db.write(lambda c: _counterparts(c, theirs - set(leave), _declared(desk)))
            for name in sorted(theirs - filled.keys() - set(leave)):
                if _has_rows(source, table(name)):  # or a date would count as loaded, and have no rows
                    cure = f"create it in the new database, or add --leave {name}"
                    raise UsageError(f"no job declares the table {name}; {cure}")
            with new.db.connect_for_rows() as target, target.begin():
                _refuse_rows(target, [*ours, *(table(each.name) for each in filled.values())])
                for each in ours:
                    _copy_history(source, target, each)
                rows = {name: _copy_rows(source, target, name, each) for name, each in filled.items()}
                executions = target.scalar(select(func.count()).select_from(tables.execution))
    desk.record("import", None, None, file)
    return {"executions": executions, "rows": rows, "left": sorted(theirs - filled.keys())}


def _declared(desk: Desk) -> dict[str, Table]:
    steps = (chunk_step_in(step) for job in desk.plugins.jobs.values() for step in job.steps.values())
    writers = (step.output for step in steps if step and step.database_name == DEFAULT)
    found = (getattr(leaf, "table", None) for writer in writers for leaf in writer.leaves)
    related = (each.metadata.tables.values() for each in found if isinstance(each, Table))
    return {each.name: each for some in related for each in some}


def _counterparts(
    target: Connection, names: set[str], declared: Mapping[str, Table]
) -> dict[str, StoredTable]:
    """Those that others refer to come first."""
    for each in sort_tables([declared[name] for name in sorted(names & declared.keys())]):
        create(target, each, temporary=False)
    spelled, found = {name.lower(): name for name in names}, {}
    for there, _keys in inspect(target).get_sorted_table_and_fkc_names():
        name = there if there in names else spelled.get((there or "").lower())
        if there and name and (stored := reflect(target, None, there, declared.get(name))):
            found[name] = stored
    return found


def _has_rows(connection: Connection, rows: Any) -> bool:
    return bool(connection.scalar(select(1).select_from(rows).limit(1)))


def _refuse_rows(target: Connection, every: list[Any]) -> None:
    for each in every:
        if _has_rows(target, each):
            raise Refused(f"{each.name} in the new database has rows already; import into an unused database")


def _copy_history(source: Connection, target: Connection, ours: Table) -> None:
    for rows in _pages(source, select(ours)):
        target.execute(insert(ours), [row._asdict() for row in rows])
    if ours.autoincrement_column is not None:
        _continue_numbers(target, ours.name.lower(), ours.autoincrement_column.name)


def _copy_rows(source: Connection, target: Connection, name: str, stored: StoredTable) -> int:
    """With the checks of a load, so no value is rounded or cut."""
    names = [each["name"] for each in inspect(source).get_columns(name) if "computed" not in each]
    if missing := set(names) - stored.fields.keys():
        raise UsageError(f"{name} in the new database lacks the columns {', '.join(sorted(missing))}")
    for field in (stored.fields[each] for each in names if stored.fields[each].unusable):
        raise UsageError(f"{name}.{field.name} {field.unusable}")
    bulk, count = bulk_for(target, stored), 0
    log.info("copying", table=name)
    for rows in _pages(source, select(table(name, *map(column, names)))):
        columns = {}
        for each, values in zip(names, zip(*rows, strict=True), strict=True):
            columns[each], problems = fit_column(
                list(map(_as_typed, values)), stored.fields[each], _AS_STORED
            )
            for reason in problems.values():
                raise TminusError(
                    f"nothing is copied, as a value of {name}.{each} {reason.partition(',')[0]}"
                )
        try:
            if bulk.insert(target, pa.record_batch(columns)) != len(rows):
                raise RowsRefused("a trigger or a rule dropped a row")
        except RowsRefused as refusal:
            raise TminusError(f"nothing is copied, as {name} does not take its rows: {refusal}") from None
        count += len(rows)
    for each in stored.generated:
        _continue_numbers(target, stored.name, each)
    return count


def _as_typed(value: Any) -> Any:
    """SQLite keeps a NUMERIC as a float, whose shortest spelling is what was put in."""
    return Decimal(repr(value)) if isinstance(value, float) else value


def _pages(source: Connection, query: Any) -> Iterator[Any]:
    return source.execute(query).partitions(_ROWS)


def _continue_numbers(target: Connection, name: str, serial: str) -> None:
    """MySQL does so by itself."""
    if target.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(target.dialect.identifier_preparer.quote(name), serial)
        target.execute(select(func.setval(sequence, func.max(table(name, column(serial)).c[serial]))))
