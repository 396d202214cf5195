"""Which of a break's values come from sensitive columns."""

import re
from collections.abc import Iterator, Sequence

from sqlalchemy import Table

from tminus.batch.job import Job
from tminus.batch.steps import chunk_step_in
from tminus.reconcile.entries import FIELDS
from tminus.reconcile.sides import Side
from tminus.store.break_tables import SIDES


def sensitive_columns(sides: Sequence[Side], key: Sequence[str], job: Job) -> list[str]:
    """Of tminus_break. What is sensitive on one side is so on the other."""
    marked = {name.lower() for side in sides for name in _marked(side, side.loaded_by or job)}

    def is_marked(name: str) -> bool:
        columns = (side.time if name == "time" else side.columns.get(name, name) for side in sides)
        return any(str(column).lower() in marked for column in columns)

    # A query may give such a column any name.
    words = {word for side in sides if side.is_query for word in re.findall(r"\w+", str(side.source).lower())}
    found = ["match_key"] if any(map(is_marked, key)) or words & marked else []
    return found + [f"{side}_{name}" for side in SIDES for name in (*FIELDS, "time") if is_marked(name)]


def _marked(side: Side, loader: Job) -> Iterator[str]:
    """In the side's own table, or in a table or a layout of the job that loads it."""
    tables: list[object] = [side.source]
    for step in filter(None, map(chunk_step_in, loader.steps.values())):
        declared = getattr(getattr(step.input, "layout", None), "named", {}).values()
        names = {name for each in declared if each.sensitive for name in (each.name, each.stored)}
        yield from names
        for writer in step.output.leaves:
            tables.append(getattr(writer, "table", None))
            fillers = getattr(writer, "columns", None)
            if isinstance(fillers, dict):
                yield from (name for name, its in fillers.items() if isinstance(its, str) and its in names)
    for table in tables:
        if isinstance(table, Table):
            yield from (column.name for column in table.columns if column.info.get("sensitive"))
