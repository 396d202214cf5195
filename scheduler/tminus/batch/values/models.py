"""Dataclasses and pydantic models as items."""

import dataclasses
import inspect
import typing
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any

import msgspec

from tminus.batch.values.fields import Field, Kind, Shape, field_for
from tminus.batch.values.fit import FloatForDecimal
from tminus.batch.values.items import as_dict
from tminus.core.errors import BadItem, UsageError


def is_model(kind: object) -> bool:
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "model_validate"))


def first_annotation(function: Callable[..., Any]) -> Any:
    try:
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        annotation = next(iter(signature.parameters.values())).annotation
    except TypeError, ValueError, StopIteration:
        return None
    if isinstance(annotation, ForwardRef):
        annotation = annotation.__forward_arg__
    if not isinstance(annotation, str):
        return annotation
    try:
        return next(iter(inspect.signature(function, eval_str=True).parameters.values())).annotation
    except NameError as error:
        if annotation.startswith(("dict", "Mapping", "Any")):
            return None
        raise UsageError(f"the annotations of {function!r} must be known when it runs: {error}") from None


def shape_of(model: Any) -> Shape:
    """So that a file's names and spellings are read for a model as they are for a table."""
    if dataclasses.is_dataclass(model):
        hints = typing.get_type_hints(model)
        members = [
            (member.name, hints[member.name], member.default is member.default_factory)  # both are MISSING
            for member in dataclasses.fields(model)
            if member.init
        ]
    else:
        members = [
            (member.alias or name, member.annotation, member.is_required())
            for name, member in model.model_fields.items()
        ]
    return Shape(model.__name__, tuple(_field(*member) for member in members))


def _field(name: str, annotation: Any, is_required: bool) -> Field:
    is_union = isinstance(annotation, UnionType)
    kinds = [
        kind for kind in (typing.get_args(annotation) if is_union else [annotation]) if kind is not NoneType
    ]
    field = field_for(name, kinds[0], optional=not is_required) if len(kinds) == 1 else None
    return field or Field(name, Kind.TEXT, optional=not is_required)


def maker(model: Any) -> Callable[[Any], Any]:
    """An item that the model does not accept is a bad one."""
    is_dataclass = dataclasses.is_dataclass(model)
    decimals = [field.name for field in shape_of(model).fields if field.kind == Kind.DECIMAL]

    def make(item: Any) -> Any:
        if isinstance(item, model):
            return item
        values: Mapping[str, Any] = item if type(item) is dict else as_dict(item)
        for name in decimals:
            if isinstance(values.get(name), float):
                raise FloatForDecimal(name)
        try:
            return (
                msgspec.convert(values, model, strict=False) if is_dataclass else model.model_validate(values)
            )
        except (msgspec.ValidationError, ValueError) as error:
            raise BadItem(f"is no {model.__name__}: {_problems(error)}") from None

    return make


def _problems(error: Any) -> str:
    if not hasattr(error, "errors"):
        return str(error).replace("`$.", "`")
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
