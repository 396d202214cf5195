"""The columns of a declared layout."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, get_args

from tminus.core.errors import UsageError
from tminus.files.declared.formulas import Formula, Of, Sign

Fact = Literal["date", "account", "part", "file"]
FILE, LINE = "source_file", "source_line"  # a key may name these, where equal rows can both be real
_MOST_PLACES = 6


@dataclass(frozen=True)
class Column:
    name: str
    _: KW_ONLY
    aliases: Sequence[str] = ()
    stored_as: str = ""  # its name in tables and items, if not its own in snake case
    width: int = 0  # in bytes
    optional: bool = False  # the header may lack it
    default: str | None = None  # if the header does
    filled: bool = False  # it may not be empty
    value: str | Formula | None = None  # it is not in the file: a constant, or from other columns
    prefix: str = ""
    pad: str = ""  # characters to take off its left
    pattern: str = ""
    sensitive: bool = False
    states: Fact | None = None
    carry: bool = False  # of a record: the rows below it get this column

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or isinstance(self.aliases, str):
            raise UsageError('a column has a name and a list of aliases, as in Text("id", aliases=["no"])')
        if self.states not in (None, *get_args(Fact)):
            raise UsageError(f"the column {self.name!r} can state one of {', '.join(get_args(Fact))}")
        if self.states == "date" and not isinstance(self, Date):
            raise UsageError(f"the column {self.name!r} states the date, so make it a Date or a Time")
        if isinstance(self.value, Formula) and not (isinstance(self.value, Of) or isinstance(self, Money)):
            raise UsageError(f"the column {self.name!r} is worked out as {self.value}, so make it Money")
        try:
            re.compile(self.pattern)
        except re.PatternError as error:
            raise UsageError(f"the pattern of the column {self.name!r} is wrong: {error}") from None

    @property
    def stored(self) -> str:
        return self.stored_as or snake_case(self.name)

    @property
    def inputs(self) -> list[str]:
        """The other columns that it needs."""
        return self.value.names if isinstance(self.value, Formula) else []


@dataclass(frozen=True)
class Text(Column):
    _: KW_ONLY
    length: int | None = None
    upper: bool = False


@dataclass(frozen=True)
class Integer(Column):
    pass


@dataclass(frozen=True)
class Money(Column):
    _: KW_ONLY
    scale: int = 2  # decimal places that it may have
    minor: int = 0  # 2 if the file writes cents
    signs: str = ""  # the letters that may stand before it for plus and for minus, as in "CD"
    sign: Sign | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        has_fit_places = 0 <= self.scale <= _MOST_PLACES and 0 <= self.minor <= _MOST_PLACES
        if not has_fit_places or len(self.signs) not in (0, 2):
            raise UsageError(
                f'{self.name!r} takes a scale and a minor of up to {_MOST_PLACES}, and two signs, as in "CD"'
            )

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *([self.sign.column] if self.sign else [])]


@dataclass(frozen=True)
class Date(Column):
    """A value in none of the formats is read as any other file's would be."""

    format: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        for text in self.formats:
            if "%" in re.sub("%[YymdHMSz]", "", text) or not ("%m" in text and "%d" in text):
                raise UsageError(
                    f"the format of {self.name!r} needs %m and %d, and may have %Y %y %H %M %S %z"
                )

    @property
    def formats(self) -> Sequence[str]:
        return [self.format] if isinstance(self.format, str) else self.format


@dataclass(frozen=True)
class Time(Date):
    """As the file writes it. With %z or `zone_from`, it is a moment in time."""

    _: KW_ONLY
    zone_from: str = ""  # a column that holds CET, PST and the like
    zones: Mapping[str, str] = field(default_factory=dict)  # more of those, as in {"CST": "-06:00"}

    @property
    def has_zone(self) -> bool:
        return bool(self.zone_from or any("%z" in text for text in self.formats))

    @property
    def inputs(self) -> list[str]:
        return [*super().inputs, *filter(None, [self.zone_from])]


def Skip(width: int = 0) -> Column:
    """A value to pass over."""
    return Text("", width=width)


def snake_case(name: str) -> str:
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name).lower()).strip("_")
