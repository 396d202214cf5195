"""A chunk's rows are an Arrow batch or a list of items. This turns each into the other."""

import dataclasses
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import partial
from itertools import chain
from operator import attrgetter, is_, itemgetter
from typing import Any
from uuid import UUID

lazy import pyarrow as pa

from tminus.batch.values.fields import KIND
from tminus.batch.values.texts import as_full_texts, as_text, may_hold
from tminus.core.errors import UsageError

type Rows = pa.RecordBatch | list[Any]

_DISGUISED: dict[bytes, Callable[[str], Any]] = {
    b"DECIMAL": Decimal,
    b"DATE": date.fromisoformat,
    b"TIME": time.fromisoformat,
    b"TIMESTAMP": datetime.fromisoformat,
    b"UUID": UUID,
    b"JSON": partial(json.loads, parse_float=Decimal),
}
_NONE = type(None)


@dataclasses.dataclass(frozen=True)
class Columns:
    values: dict[str, Any]  # each a list or an Arrow array
    variants: Sequence[tuple[str, ...]] = ()  # the items' names, if they differ


class Unpacked(list[Any]):
    """Items that came from a batch. A column that a processor leaves alone need not be packed again."""

    def __init__(self, items: Iterable[Any], origins: dict[str, tuple[list[Any], pa.Array]]) -> None:
        super().__init__(items)
        self._origins = origins

    def followed_by(self, results: list[Any], kept: Sequence[int]) -> Unpacked:
        """`results` are what became of the items at the places `kept`."""
        if len(kept) == len(self):
            return Unpacked(results, self._origins)
        places = pa.array(kept, pa.int64())
        origins = self._origins.items()
        return Unpacked(
            results,
            {
                name: (list(map(old.__getitem__, kept)), column.take(places))
                for name, (old, column) in origins
            },
        )

    def packed(self, name: str, values: list[Any]) -> Any:
        """The Arrow column if these are still its very values, or else `values`."""
        old, column = self._origins.get(name, (None, None))
        return column if old and all(map(is_, old, values, strict=True)) else values


def to_items(rows: Rows) -> list[Any]:
    if isinstance(rows, list):
        return rows
    # By column: three times as fast as a dict from each row's tuple, and ten times Arrow's own way.
    blank = dict.fromkeys(rows.schema.names)
    items, origins = [blank.copy() for _ in range(rows.num_rows)], {}
    for field, column in zip(rows.schema, rows.columns, strict=True):
        name, values = field.name, _python_values(field, column)
        for item, value in zip(items, values):  # noqa: B905 (the check would cost)
            item[name] = value
        if not field.metadata and not pa.types.is_nested(field.type):  # or a value may be changed in place
            origins[name] = values, column
    return Unpacked(items, origins)


def _python_values(field: pa.Field, column: pa.Array) -> list[Any]:
    parse = _DISGUISED.get((field.metadata or {}).get(KIND, b"")) if field.type == pa.string() else None
    if pa.types.is_decimal(field.type):
        parse = Decimal
    elif field.type in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        parse = datetime.fromisoformat
    elif field.type == pa.date32():
        parse = date.fromisoformat
    if parse is None:
        values: list[Any] = column.to_pylist()
        return values
    texts = as_full_texts(column).to_pylist()
    return (
        [None if text is None else parse(text) for text in texts]
        if column.null_count
        else list(map(parse, texts))
    )


def to_columns(rows: Rows, nameless: bool = False) -> Columns:
    """With `nameless`, items may be plain values or tuples too; their columns are named by number."""
    if not isinstance(rows, list):
        return Columns(dict(zip(rows.schema.names, rows.columns, strict=True)))
    kinds = set(map(type, rows))
    if len(kinds) == 1 and (names := _attributes(rows[0])) is not None:
        return Columns({name: list(map(attrgetter(name), rows)) for name in names})
    dicts = rows if kinds == {dict} else [as_dict(item, nameless) for item in rows]
    if len(set(map(len, dicts))) == 1:
        try:
            return Columns({str(name): list(map(itemgetter(name), dicts)) for name in dicts[0]})
        except KeyError:
            pass
    every = dict.fromkeys(chain.from_iterable(dicts))
    variants = [tuple(map(str, names)) for names in dict.fromkeys(map(tuple, dicts))]
    return Columns({str(name): [item.get(name) for item in dicts] for name in every}, variants)


def as_dict(item: Any, nameless: bool = False) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    if (names := _attributes(item)) is not None:
        return {name: getattr(item, name) for name in names}
    if not nameless:
        raise UsageError(
            f"an item must be a dict, a dataclass, a named tuple or a pydantic model here, found {item!r:.80}"
        )
    return {
        str(place): value for place, value in enumerate(item if isinstance(item, list | tuple) else [item])
    }


def _attributes(item: Any) -> Sequence[str] | None:
    if dataclasses.is_dataclass(item):
        return [field.name for field in dataclasses.fields(item)]
    if hasattr(kind := type(item), "model_fields"):
        return [*kind.model_fields, *kind.model_computed_fields]
    names = getattr(item, "_fields", None)
    return None if names is None else list(names)


def types_in(values: list[Any]) -> set[type]:
    return set(map(type, values)) - {_NONE}


def texts_of(values: Any, kinds: set[type]) -> tuple[pa.Array, dict[int, str]]:
    """A column as text, and the rows whose text Unicode does not allow."""
    if not isinstance(values, list):
        return as_full_texts(values), {}
    if kinds == {Decimal}:  # str is quicker than as_text, and the same unless it writes an exponent
        quick = pa.array([None if value is None else str(value) for value in values], pa.string())
        if not may_hold(quick, b"Ee"):
            return quick, {}
    texts = values if kinds <= {str} else list(map(as_text, values))
    try:
        return pa.array(texts, pa.string()), {}
    except UnicodeEncodeError:
        sound = [text and text.encode(errors="replace").decode() for text in texts]
        broken = (row for row, text in enumerate(texts) if text != sound[row])
        return pa.array(sound, pa.string()), dict.fromkeys(broken, "is not valid Unicode")


def to_batch(rows: Rows) -> pa.RecordBatch:
    """With the types that Arrow finds in the values."""
    if not isinstance(rows, list):
        return rows
    columns = {}
    for name, values in to_columns(rows).values.items():
        kinds = types_in(values)
        if {date, datetime} <= kinds or (float in kinds and Decimal in kinds):
            raise UsageError(f"the items hold values of different types in {name}; give them one type")
        if kinds == {datetime} and len({value.tzinfo is None for value in values if value}) > 1:
            raise UsageError(f"only some of the items' times in {name} have a zone; give one to all or none")
        try:
            columns[name] = pa.array(values)
        except (pa.ArrowException, TypeError, OverflowError, UnicodeEncodeError) as error:
            raise UsageError(f"the items' values in {name} make no Arrow column: {error}") from None
    return pa.record_batch(columns)
