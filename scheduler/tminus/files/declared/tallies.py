"""Adds up a block's rows for each of a layout's totals."""

from collections import defaultdict
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from tminus.batch.values.texts import as_texts
from tminus.files.declared.layout import Layout
from tminus.files.declared.records import Checksum, Count, Hash, Sum, Total, listed
from tminus.files.declared.scanner import Sheet

Key = tuple[str, str | None]  # a measure, and a value of the column that it goes by
Tallies = dict[int, list[tuple[Key, Decimal | int]]]  # by segment


def measures_of(layout: Layout) -> list[Total]:
    return list({total.measure: total for total in layout.totals if not isinstance(total, Checksum)}.values())


def tally(layout: Layout, measures: list[Total], sheet: Sheet) -> Tallies:
    found: Tallies = defaultdict(list)
    for total in measures:
        if isinstance(total, Count):
            key = (total.measure, None)
            for (segment, tag), count in sheet.passed.items():
                found[segment] += [(key, count)] * (tag in total.of)
            for number, event in enumerate(sheet.events if total.of else (), 1):
                found[number] += [(key, 1)] * (event.record.tag in total.of)
        if sheet.lines and not (isinstance(total, Count) and total.of and layout.rows not in total.of):
            for segment, group, amount in _sums(layout, total, sheet):
                found[segment].append(((total.measure, group), amount or 0))
    return found


def _sums(layout: Layout, total: Total, sheet: Sheet) -> list[tuple[int, str | None, Decimal | int | None]]:
    cells, count = sheet.cells, len(sheet.lines)
    if isinstance(total, Sum):
        values = total.formula.evaluate(cells.__getitem__, layout.scale_of(total.formula.names))
    else:
        values = cells.number(total.of) if isinstance(total, Hash) else pa.repeat(1, count)
    groups = as_texts(cells[total.per]) if total.per else pa.nulls(count, pa.string())
    table = pa.table({"segment": sheet.segments, "group": groups, "value": values})
    picked = None
    for condition, is_wanted in ((total.where, True), (total.unless, False)):
        for name, wanted in condition.items():
            holds = pc.is_in(as_texts(cells[name]), pa.array(listed(wanted), pa.string()))
            holds = holds if is_wanted else pc.invert(holds)
            picked = holds if picked is None else pc.and_(picked, holds)
    table = table if picked is None else table.filter(picked)
    if not (sheet.events or total.per):
        return [(0, None, pc.sum(table["value"]).as_py())]
    sums = table.group_by(["segment", "group"], use_threads=False).aggregate([("value", "sum")])
    return list(zip(*(sums[name].to_pylist() for name in ("segment", "group", "value_sum")), strict=True))
