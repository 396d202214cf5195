"""What fills a column, other than the input."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Param:
    """Fills a column with a job parameter, or with a value of the partition or of a context."""

    name: str


@dataclass(frozen=True)
class Const:
    """Fills a column with one value."""

    value: Any
