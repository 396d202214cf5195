"""Matches the names in an input, a file's header or an item's keys, to a writer's fields."""

import difflib
from collections.abc import Sequence

from tminus.batch.values.fields import Field, Kind, Shape, normalise
from tminus.core.errors import UsageError
from tminus.core.names import repeated

_ALIKE = 0.85


class Mismatch(Exception):
    """Its words follow "the header" or "an item"."""


def match(names: Sequence[str], shape: Shape) -> tuple[dict[str, int], tuple[str, ...]]:
    """By field, the place of its name; and the names that nothing takes."""
    places = {normalise(name): place for place, name in enumerate(names)}
    twice = repeated(map(normalise, names))
    columns = {}
    for field in shape.fields:
        if (name := normalise(field.input_name)) in twice:
            raise Mismatch(f"names {field.input_name} twice; remove or rename one")
        if name in places:
            if field.unusable:
                raise UsageError(field.unusable)
            columns[field.name] = places[name]
    ignored, taken = {"", *map(normalise, shape.ignored)}, set(columns.values())
    unused = [
        name for place, name in enumerate(names) if place not in taken and normalise(name) not in ignored
    ]
    for name in unused:
        if normalise(name) in map(normalise, shape.generated):
            raise Mismatch(
                f"names {name}, which {shape.target} generates itself; "
                f'map it with columns={{"COLUMN": "{name}"}}, or pass it over with ignore=["{name}"]'
            )
    absent = [field for field in shape.fields if field.name not in columns and field.fixed is None]
    doubtful = [] if shape.takes_all else unused
    if missing := [field for field in absent if not field.optional or may_be_meant(field, doubtful)]:
        raise Mismatch(_missing_message(missing, unused, shape))
    return columns, tuple(unused)


def may_be_meant(field: Field, unused: list[str]) -> bool:
    """A column may keep its default, but not because its name is misspelled. Money is never risked."""
    return bool(unused) and (field.kind == Kind.DECIMAL or bool(_nearest(field, unused, _ALIKE)))


def _missing_message(missing: list[Field], unused: list[str], shape: Shape) -> str:
    field = missing[0]
    names = ", ".join(field.input_name for field in missing)
    others = f" (it has {', '.join(map(repr, unused[:10]))})" if unused else ""
    problem = f"lacks {names}, which {shape.target} needs{others}; correct the input"
    if not shape.is_table:
        return problem
    nearest = _nearest(field, unused, 0.5) or "NAME"
    leave_out = (
        f', or to leave it out with ignore=["{field.name}"]' if field.optional or field.nullable else ""
    )
    example = f'columns={{"{field.name}": "{nearest}"}}'
    return f"{problem}, or tell the writer what fills it, as in {example}{leave_out}"


def _nearest(field: Field, unused: list[str], cutoff: float) -> str | None:
    names = {normalise(name): name for name in unused}
    nearest = difflib.get_close_matches(normalise(field.input_name), names, 1, cutoff)
    return names[nearest[0]] if nearest else None
