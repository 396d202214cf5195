"""Works out what fills each column, and refuses what could not be loaded exactly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from typing import Any

import pyarrow as pa
from sqlalchemy import ColumnDefault, Table

from tminus.batch.context import StepContext
from tminus.batch.values.convert import convert
from tminus.batch.values.fields import Field, Kind, Shape
from tminus.batch.values.spellings import Spelling
from tminus.batch.values.texts import as_texts
from tminus.core.errors import UsageError, suggest
from tminus.core.parameters import ACCOUNT, BUSINESS_DATE, BoundParameters, as_text
from tminus.sql.fillers import Const, Param
from tminus.sql.stored_table import StoredTable
from tminus.store.journal import Target

_DATE_COLUMN = "business_date"


@dataclass(frozen=True)
class Wishes:
    declared: Table | None
    columns: Mapping[str, str | Param | Const]
    key: Sequence[str]
    scope: Sequence[str]
    ignore: Sequence[str]
    floats: Sequence[str]
    upsert: bool


@dataclass(frozen=True)
class Plan:
    table: StoredTable
    shape: Shape
    target: Target
    fixed: dict[str, pa.Scalar]
    keys: tuple[tuple[str, ...], ...]  # the first of which the input fills every column is the key
    incidental: frozenset[str]  # filled from parameters that may differ between executions
    upsert: bool

    @cached_property
    def is_key_enforced(self) -> bool:
        return all(set(key) in map(set, self.table.unique) for key in self.keys)


def make_plan(table: StoredTable, wishes: Wishes, step: StepContext, dialect: str) -> Plan:
    parameters = step.parameters
    fillers = _fillers(table, wishes, parameters)
    floats = {_column(table, name) for name in wishes.floats}
    key = tuple(_column(table, name) for name in wishes.key)
    keys = (key,) if key else table.unique
    declared = {
        _column(table, column.name): column
        for column in ([] if wishes.declared is None else wishes.declared.columns)
    }
    ignored = {name.lower() for name in wishes.ignore}
    fields, fixed = [], {}
    for name, field in table.fields.items():
        filler = fillers.get(name)
        if filler is None and (name in table.generated | table.computed or name.lower() in ignored):
            _refuse_if_required(table, field, key)
            continue
        field = replace(
            field,
            in_key=any(name in columns for columns in keys),
            sensitive=name in declared and bool(declared[name].info.get("sensitive")),
            unusable=_why_unusable(table, field, floats, dialect),
        )
        if isinstance(filler, Param | Const):
            fixed[name] = _fixed_value(table, field, filler, step.values)
            if fixed[name].is_valid:  # the input may state it too, and must then agree
                fields.append(replace(field, fixed=fixed[name]))
            continue
        is_wanted = (
            filler is not None or name in key or (name in declared and declared[name].server_default is None)
        )
        field = replace(field, header=filler or "", optional=field.optional and not is_wanted)
        if field.unusable and not field.optional:
            raise UsageError(field.unusable)
        fields.append(field)
    from_parameters = {name: filler.name for name, filler in fillers.items() if isinstance(filler, Param)}
    incidental = frozenset(
        name for name, parameter in from_parameters.items() if parameter not in parameters.identity
    )
    marks = {
        name: as_texts(pa.array([value]))[0].as_py()
        for name, value in fixed.items()
        if value.is_valid and name not in incidental
    }
    scope = [_column(table, name) for name in wishes.scope] or [
        name for name in from_parameters if name in marks
    ]
    for name in set(scope) - marks.keys():
        raise UsageError(
            f"the scope's column {name} must be filled from an identifying parameter or a constant"
        )
    if wishes.upsert and not all(set(scope) <= set(columns) for columns in keys):
        scope = []  # the rows in it may have been another instance's first
    generated = tuple(sorted(table.generated - fillers.keys()))
    return Plan(
        table,
        Shape(str(table), tuple(fields), generated, (*wishes.ignore, *sorted(table.computed)), is_table=True),
        Target(str(table), {name: marks[name] for name in scope}, marks),
        fixed,
        keys,
        incidental,
        wishes.upsert,
    )


def _fillers(
    table: StoredTable, wishes: Wishes, parameters: BoundParameters
) -> dict[str, str | Param | Const]:
    fillers: dict[str, str | Param | Const] = {}
    ignored = {name.lower() for name in wishes.ignore}
    for name in table.fields:
        if name.lower() == _DATE_COLUMN and parameters.business_date and _DATE_COLUMN not in ignored:
            fillers[name] = Param(BUSINESS_DATE.name)
        elif name.lower() == ACCOUNT.name and ACCOUNT.name in parameters.identity.keys() - ignored:
            fillers[name] = Param(ACCOUNT.name)
    given = {_column(table, name): filler for name, filler in wishes.columns.items()}
    for column in [] if wishes.declared is None else wishes.declared.columns:
        if isinstance(column.default, ColumnDefault) and _column(table, column.name) not in given:
            raise UsageError(
                f"a bulk load does not run the Python default of {column}; "
                f'use server_default, or columns={{"{column.name}": Const(VALUE)}}'
            )
    return fillers | given


def _column(table: StoredTable, name: str) -> str:
    spellings = {known.lower(): known for known in table.fields}
    if name not in table.fields and name.lower() not in spellings:
        raise UsageError(
            f"the table {table} has no column {name!r}, and is never altered; {suggest(name, table.fields)}"
        )
    return name if name in table.fields else spellings[name.lower()]


def _refuse_if_required(table: StoredTable, field: Field, key: tuple[str, ...]) -> None:
    if field.name in key:
        raise UsageError(f"{table}.{field.name} cannot be part of the key, as nothing fills it")
    if not field.optional:
        raise UsageError(
            f'{table}.{field.name} needs a value; fill it, as in columns={{"{field.name}": Const(VALUE)}}'
        )


def _why_unusable(table: StoredTable, field: Field, floats: set[str], dialect: str) -> str:
    name = f"{table}.{field.name}"
    if field.kind == Kind.FLOAT and field.name not in floats:
        why, exact = "is a float column", "NUMERIC(18, 2)"
        if dialect == "sqlite":
            why, exact = "is a float column (on SQLite, so are NUMERIC and DECIMAL)", "DECIMAL_TEXT(18, 2)"
        cure = f'make it {exact}, or if it holds none, add floats=["{field.name}"]'
        return f"{name} {why}, which would round money; {cure}"
    return field.unusable and f'{name} {field.unusable}; leave it out with ignore=["{field.name}"]'


def _fixed_value(
    table: StoredTable, field: Field, filler: Param | Const, parameters: Mapping[str, Any]
) -> pa.Scalar:
    if field.unusable:
        raise UsageError(field.unusable)
    if isinstance(filler, Param) and filler.name not in parameters:
        raise UsageError(
            f"{table}.{field.name} needs the parameter {filler.name!r}; {suggest(filler.name, parameters)}"
        )
    value = parameters[filler.name] if isinstance(filler, Param) else filler.value
    text = None if value is None else as_text(value)
    if type(value) is date and (field.kind == Kind.INTEGER or field.length == 8):
        text = f"{value:%Y%m%d}"  # the only spelling that fits
    values, problems = convert(pa.array([text], pa.string()), field, Spelling("."))
    if problems or "\0" in (text or ""):
        raise UsageError(f"the value for {table}.{field.name} {problems.get(0, 'holds a NUL')}")
    return values[0]
