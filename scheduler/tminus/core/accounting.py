"""What a load has to account for: its rows, its rejects and its files."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

from tminus.core.masking import HIDDEN_LINE, mask_values, without_cards, without_quoted

Json = dict[str, Any]

# A reason that only the row's place in its file shows, so it holds until a person edits the row.
LOOKS_LIKE_TOTALS = (
    "looks like a row of totals; declare it in a Layout's records, or set it aside within the skip limit "
    "(if it is a real row, edit it and apply it: quotes around a value will do)"
)


@dataclass(frozen=True)
class Counts:
    """Over an instance, read = written + duplicates + filtered + rejected."""

    read: int = 0
    written: int = 0
    duplicates: int = 0
    filtered: int = 0
    rejected: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def __sub__(self, other: Counts) -> Counts:
        return Counts(**{name: value - getattr(other, name) for name, value in vars(self).items()})

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:,}" for name, value in vars(self).items())


@dataclass(frozen=True)
class Reject:
    """A row set aside."""

    file: str
    line: int
    column: str | None
    reason: str
    raw: str
    masked: str | None = None  # the raw text as it may be shown, if it has sensitive values

    def hiding(self, sensitive: Collection[str], is_sound: bool = True) -> Reject:
        """Unless its line `is_sound`, nobody can say where those columns' values stand in it."""
        if not sensitive:
            return self
        reason = without_quoted(self.reason) if self.column in sensitive else without_cards(self.reason)
        return replace(
            self,
            reason=mask_values(reason),
            masked=without_cards(mask_values(self.raw)) if is_sound else HIDDEN_LINE,
        )

    def as_shown(self) -> Json:
        shown = {name: value for name, value in vars(self).items() if name != "masked"}
        return shown | {"raw": self.masked or self.raw}

    def __repr__(self) -> str:
        return f"Reject({', '.join(f'{name}={value!r}' for name, value in self.as_shown().items())})"

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.column + ' ' if self.column else ''}{self.reason}"


@dataclass(frozen=True)
class LoadedFile:
    """A file that a step has begun to load."""

    name: str
    size: int
    sha256: str
    exclusive: bool  # no other instance of the job may load this content
    layout: Json  # what the reader needs to read one of its lines again


def figure_text(figure: Decimal | int) -> str:
    """With two decimal places, or as many more as it needs."""
    whole, mark, places = f"{Decimal(figure):f}".partition(".")
    return whole + mark + places.rstrip("0").ljust(2, "0") * bool(mark)
