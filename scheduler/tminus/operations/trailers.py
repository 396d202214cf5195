"""Works out what the figures on a sample file's last line are totals of."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from tminus.batch.values.fields import Field, Kind
from tminus.batch.values.spellings import Spelling, Unfit, read_value
from tminus.core.names import as_literal
from tminus.files.contents import Contents
from tminus.files.layouts.delimited import Delimited
from tminus.files.layouts.dialect import Dialect
from tminus.files.layouts.totals import LABEL
from tminus.operations import samples

_TAIL_BYTES = 4096
_MOST_ROWS = 200_000
_FIGURE = Field("", Kind.DECIMAL)


@dataclass(frozen=True)
class Trailer:
    label: str
    totals: list[str]  # as Python

    @property
    def kinds(self) -> set[str]:
        return {"Record", *(total.partition("(")[0] for total in self.totals)}


def trailer_of(contents: Contents, layout: Delimited, dialect: Dialect) -> Trailer | None:
    """A last line that is short, or has a label. Unless a figure adds up, it may be a row that is cut."""
    with (path := Path(contents.whole(0).path or "")).open("rb") as file:
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        values, _end = dialect.split(layout.to_utf8(file.read().rstrip().rpartition(b"\n")[2])) or ([b""], 0)
    label, *cells = (value.decode(errors="replace") for value in values)
    if len(values) >= dialect.width and not LABEL.fullmatch(label):
        return None
    columns = samples.sample_of(contents, layout, _MOST_ROWS)
    count, figures = str(max(map(len, columns.values()), default=0)), {}
    for name, texts in columns.items():
        if samples.guess(name, texts[:100]).kind == Kind.DECIMAL:
            total = sum(filter(None, map(_figure, texts)), Decimal())
            figures[f"Sum({as_literal(name)})"] = total
    sums = (next((total for total in figures if figures[total] == _figure(cell)), None) for cell in cells)
    totals = [
        total or "Count()" * (cell.strip().lstrip("0") == count)
        for total, cell in zip(sums, cells, strict=True)
    ]
    if not any(totals) or _figure(label) is not None:
        return None
    return Trailer(label, [total or f'Text("value_{place}")' for place, total in enumerate(totals, 2)])


def _figure(text: str | None) -> Decimal | None:
    with suppress(Unfit):
        return Decimal(read_value(text or "", _FIGURE, Spelling()))
    return None
