"""`tminus preview`: reads files as a load would, with no database."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Context, Decimal, localcontext
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Table

from tminus.batch.chunks import Chunk
from tminus.batch.steps import chunk_step_in
from tminus.batch.values.fields import ANYTHING, Kind, Shape
from tminus.batch.values.items import to_batch
from tminus.core.accounting import Json, figure_text
from tminus.core.errors import BadFile, NotYet, UsageError, suggest
from tminus.core.masking import masked
from tminus.core.parameters import ACCOUNT, BUSINESS_DATE
from tminus.core.secrets import mask
from tminus.core.settings import Settings
from tminus.files.contents import Contents
from tminus.files.declared.layout import Layout
from tminus.files.declared.open_files import DeclaredFiles
from tminus.files.fetch import Files, as_files
from tminus.files.layouts.base import BaseLayout
from tminus.files.layouts.delimited import Delimited
from tminus.files.named import opened
from tminus.files.open_files import OpenFiles
from tminus.files.pattern import fill, names_in
from tminus.files.reader import MultiFileReader
from tminus.operations import samples
from tminus.presets import PRESETS
from tminus.sql.column_types import field_of
from tminus.sql.writer import TableWriter
from tminus.workspace.places import plugin_modules
from tminus.workspace.plugins import Plugins, load_plugins
lazy from tminus.files.layouts.xlsx import Xlsx

_CHUNK = 20_000
_MOST_PROBLEMS = 100_000


@dataclass(frozen=True)
class Recipe:
    """How some files are read."""

    layout: BaseLayout | Layout
    files: Files | None = None
    writer: TableWriter | None = None


@dataclass
class Preview:
    outcome: str = "empty"  # or load, reject, wait
    reason: str | None = None
    rows: int = 0
    sums: dict[str, Decimal] = field(default_factory=dict)
    by_currency: dict[str, Decimal] = field(default_factory=dict)
    records: list[Json] = field(default_factory=list)
    problems: list[Json] = field(default_factory=list)

    def as_json(self) -> Json:
        sums, amounts = (
            {name: figure_text(each) for name, each in part.items()} for part in (self.sums, self.by_currency)
        )
        others = {name: value for name, value in vars(self).items() if name != "by_currency"}
        return others | {"sums": sums, "amount_by_currency": amounts}


def recipe_named(name: str, workspace: Path, encoding: str) -> Recipe:
    plugins = load_plugins(workspace)
    if name in (known := recipes(plugins, encoding)):
        return known[name]
    broken = (
        f"; it may be in a plugin that cannot be imported: {plugins.problems[0]}" if plugins.broken else ""
    )
    raise UsageError(f"there is no layout, preset or job {name!r}; {suggest(name, known)}{broken}")


def recipes(plugins: Plugins, encoding: str) -> dict[str, Recipe]:
    """A job's name hides that of a layout in the workspace, which hides a preset's."""
    of_jobs = {}
    for job in plugins.jobs.values():
        for step in filter(None, map(chunk_step_in, reversed(job.steps.values()))):
            if isinstance(reader := step.input, MultiFileReader):
                writer = step.output if isinstance(step.output, TableWriter) and not step.processors else None
                of_jobs[job.name] = Recipe(reader.layout, as_files(reader.files), writer)
    modules = [sys.modules[module] for module in plugin_modules(plugins.folder) if module in sys.modules]
    own = {
        key: value
        for module in modules
        for key, value in vars(module).items()
        if isinstance(value, Layout | BaseLayout)
    }
    known = dict.fromkeys(("csv", "delimited"), Recipe(Delimited(encoding=encoding)))
    known |= {"xlsx": Recipe(Xlsx())} | {key: Recipe(each) for key, each in PRESETS.items()}
    for key, layout in own.items():
        if PRESETS.get(key) is not layout:
            known[key] = next((each for each in of_jobs.values() if each.layout is layout), Recipe(layout))
    return known | of_jobs


def preview(
    paths: Sequence[Path],
    recipe: Recipe,
    settings: Settings,
    parameters: Mapping[str, Any],
    most_records: int,
) -> Preview:
    result, files = Preview(), recipe.files
    try:
        paths, markers = _without_markers(paths, files.marker if files else None, parameters)
        if markers is None and getattr(recipe.layout, "marker", None):
            raise UsageError(
                "this layout reads totals from a marker; name the job that uses it as the layout"
            )
        source = name if (name := getattr(files, "source", None)) in settings.sources else None
        with opened(paths, settings, source, files.members if files else "*", markers) as contents:
            _read(result, contents, recipe, parameters, most_records)
    except (BadFile, NotYet) as error:
        outcome = "wait" if isinstance(error, NotYet) else "reject"
        return Preview(outcome, mask(str(error)), problems=result.problems)
    if result.problems:
        first = result.problems[0]
        result.outcome = "reject"
        result.reason = " ".join(
            filter(None, (f"{first['file']}:{first['line']}:", first["column"], first["reason"]))
        )
    elif result.rows:
        result.outcome = "load"
    return result


def _without_markers(
    paths: Sequence[Path], marker: str | None, parameters: Mapping[str, Any]
) -> tuple[Sequence[Path], list[Path] | None]:
    """They are looked for beside the files."""
    if not marker:
        return paths, None
    template = marker.rpartition("/")[2]
    for name in names_in(template) - {*parameters, "file"}:
        template = re.sub(rf"\{{{name}\b[^}}]*\}}", "*", template)
    any_marker = fill(template.replace("{file}", "*"), parameters)
    paths, markers = [path for path in paths if not any_marker.matches(path.name)] or paths, []
    for path in filter(Path.is_file, paths):
        its_own = fill(template, {**parameters, "file": path.name})
        if not (found := [each for each in path.parent.iterdir() if its_own.matches(each.name)]):
            raise NotYet(f"the marker {its_own} is not beside {path.name} yet")
        markers += found
    return paths, sorted(set(markers))


def _read(
    result: Preview, contents: Contents, recipe: Recipe, parameters: Mapping[str, Any], most: int
) -> None:
    layout, every = recipe.layout, range(len(contents.listing))
    if isinstance(layout, BaseLayout):
        shape = _shape(recipe.writer) or replace(
            ANYTHING,
            fields=tuple(samples.guess(*each) for each in samples.sample_of(contents, layout).items()),
        )
        _gather(result, OpenFiles(contents, every, layout, shape, True).chunks(_CHUNK, None), shape, {}, most)
        return
    shape = _shape(TableWriter(layout.table("preview"))) or ANYTHING
    # Where the table needs a value for a key, an empty one stays empty here.
    fields = [replace(each, nullable=each.nullable or each.in_key, in_key=False) for each in shape.fields]
    shape = replace(shape, fields=tuple(fields), takes_all=True)
    reader = DeclaredFiles(contents, every, layout, shape, True, parameters)
    names = {column.stored: name for name, column in layout.named.items()}
    try:
        _gather(result, reader.chunks(_CHUNK, None), shape, names, most)
    except BadFile:
        reader.skip_audit()
        with suppress(BadFile):
            _gather(result, reader.chunks(_CHUNK, None), shape, names, 0)
        raise


def _shape(writer: TableWriter | None) -> Shape | None:
    if writer is None or not isinstance(table := writer.table, Table):
        return None
    fields = []
    for column in table.columns:
        filler = writer.columns.get(column.name, "")
        is_filled_by_the_job = not filler and column.name in ("business_date", ACCOUNT.name)
        is_left_out = column.name in writer.ignore or column is table.autoincrement_column
        if isinstance(filler, str) and not (is_filled_by_the_job or is_left_out):
            traits = {"nullable": bool(column.nullable), "sensitive": bool(column.info.get("sensitive"))}
            traits |= {"in_key": column.primary_key, "optional": column.server_default is not None}
            fields.append(replace(field_of(column.name, column.type, "postgresql"), header=filler, **traits))  # type: ignore[arg-type]
    return Shape(table.name, tuple(fields), ignored=(*writer.ignore, "business_date"), is_table=True)


def _gather(
    result: Preview, chunks: Iterable[Chunk], shape: Shape, names: Mapping[str, str], most: int
) -> None:
    decimals = [each.name for each in shape.fields if each.kind == Kind.DECIMAL]
    for chunk in chunks:
        for reject in chunk.unreadable[: _MOST_PROBLEMS - len(result.problems)]:
            result.problems.append(
                reject.as_shown() | {"column": names.get(reject.column or "", reject.column)}
            )
        if not len(chunk.rows):
            continue
        rows = to_batch(chunk.rows)
        result.rows += len(rows)
        with localcontext(Context(prec=60)):
            for name in (name for name in decimals if name in rows.schema.names):
                result.sums[names.get(name, name)] = result.sums.get(names.get(name, name), Decimal()) + _sum(
                    rows[name]
                )
            if "amount" in decimals and {"amount", "currency"} <= set(rows.schema.names):
                for currency in pc.unique(rows["currency"].drop_null()).to_pylist():
                    amount = _sum(rows["amount"].filter(pc.equal(rows["currency"], currency)))
                    result.by_currency[currency] = result.by_currency.get(currency, Decimal()) + amount
        for row in rows[: most - len(result.records)].to_pylist():
            result.records.append(
                {names.get(key, key): _shown(value, key in chunk.sensitive) for key, value in row.items()}
            )


def _sum(values: pa.Array) -> Decimal:
    if values.type == pa.string():  # a decimal that is too long for Arrow
        return sum(map(Decimal, values.drop_null().to_pylist()), Decimal())
    return Decimal(pc.sum(values).as_py() or 0)


def _shown(value: Any, is_sensitive: bool) -> Any:
    if is_sensitive and value is not None:
        return masked(str(value))
    return figure_text(value) if isinstance(value, Decimal) else value


def parameters_for(day: date | None, given: Mapping[str, str]) -> Json:
    """With no job to declare them, any but the account is a total."""
    parameters: Json = {BUSINESS_DATE.name: day} if day else {}
    for name, text in given.items():
        is_total = name != ACCOUNT.name and re.fullmatch(r"-?\d+(\.\d+)?", text)
        parameters[name] = Decimal(text) if is_total else text
    return parameters
