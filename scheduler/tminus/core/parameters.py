"""Job parameters: declared, typed, and (unless marked otherwise) the identity of an instance."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import msgspec

from tminus.core.errors import UsageError, suggest

_TYPES = (str, int, bool, Decimal, date, datetime)
_LONGEST_VALUE = 2500  # the width of PARAMETER_VALUE
_REQUIRED: Any = object()


@dataclass(frozen=True)
class Parameter:
    """Declares a job parameter. One without a default must be given."""

    name: str
    type: type = str
    default: Any = _REQUIRED
    identifying: bool = True
    check: Callable[[Any], bool] | None = None
    increments: bool = False  # unless it is given, a launch takes the next number

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w{0,99}", self.name):
            raise UsageError(f"the parameter name {self.name!r} must be a Python identifier")
        if self.type not in _TYPES:
            names = ", ".join(kind.__name__ for kind in _TYPES)
            raise UsageError(f"the type of the parameter {self.name!r} must be one of {names}")
        if self.increments and not (self.type is int and self.identifying):
            raise UsageError(f"the parameter {self.name!r} increments, so it must be an identifying int")

    def parse(self, given: Any) -> Any:
        try:
            if isinstance(given, float):
                raise ValueError
            if self.type is date and isinstance(given, str):
                value: Any = date.fromisoformat(given)
            else:
                value = msgspec.convert(given, self.type, strict=not isinstance(given, str))
            if isinstance(value, Decimal) and not (
                value.is_finite() and abs(value.adjusted()) < _LONGEST_VALUE
            ):
                raise ValueError
        except ValueError:
            raise UsageError(
                f"the parameter {self.name} must be of type {self.type.__name__}, found {given!r}"
            ) from None
        text = as_text(value)
        if len(text) > _LONGEST_VALUE or not text.isprintable():
            raise UsageError(
                f"the parameter {self.name} must be one line of at most {_LONGEST_VALUE} characters"
            )
        if self.check and not self.check(value):
            raise UsageError(f"the parameter {self.name} does not allow the value {text}")
        return value


BUSINESS_DATE = Parameter("date", date)
RUN_ID = Parameter("run_id", int, increments=True)
ACCOUNT = Parameter("account")
SHARD = (Parameter("shard_index", int), Parameter("shard_total", int))
BUILT_IN = (
    Parameter("skip_limit", int, None, identifying=False, check=lambda limit: limit >= 0),
    Parameter("chunk_size", int, None, identifying=False, check=lambda size: 1 <= size <= 1_000_000),
)


class JobParameters(Mapping[str, Any]):
    """The values that a handler passes to a job."""

    def __init__(self, **values: Any) -> None:
        self._values = values

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"JobParameters({self._values})"


class BoundParameters(JobParameters):
    """Values that were checked against a job's declarations."""

    def __init__(self, job: str, declared: Sequence[Parameter], given: Mapping[str, Any]) -> None:
        known = {parameter.name: parameter for parameter in (*declared, *BUILT_IN)}
        for name in given.keys() - known.keys():
            raise UsageError(f"the job {job!r} has no parameter {name!r}; {suggest(name, known)}")
        self._values = {}
        for name, parameter in known.items():
            value = given.get(name, parameter.default)
            if value is _REQUIRED or (value is None and parameter.default is not None):
                how = f"-p {name}=VALUE"
                if name == BUSINESS_DATE.name:
                    how = "--date (a job without a date declares parameters=[])"
                raise UsageError(f"the job {job!r} needs the parameter {name!r}; give it with {how}")
            self._values[name] = None if value is None else parameter.parse(value)
        self.identity = {
            name: as_text(value)
            for name, value in sorted(self._values.items())
            if known[name].identifying and value is not None
        }

    @property
    def key(self) -> str:
        """Stored as JOB_KEY: the same identity must give the same key in every release."""
        return hashlib.md5(json.dumps(self.identity).encode(), usedforsecurity=False).hexdigest()

    @property
    def business_date(self) -> date | None:
        value = self.get(BUSINESS_DATE.name)
        return value if type(value) is date else None


def as_text(value: object) -> str:
    """One spelling for each value, so that equal values give one instance."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        text = f"{value:f}"
        return text.rstrip("0").rstrip(".") if "." in text else text
    return value.isoformat() if isinstance(value, date) else str(value)


def parse_parameters(given: list[str] | None) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for text in given or []:
        name, equals, value = text.partition("=")
        if not equals or not text.isprintable() or parameters.setdefault(name, value) != value:
            raise UsageError(f"write each parameter once, as -p KEY=VALUE, found {text!r}")
    return parameters
