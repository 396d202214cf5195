"""The lines of a file that are not rows, and the control totals that they state."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property

from tminus.core.errors import UsageError
from tminus.files.declared.columns import Column
from tminus.files.declared.formulas import Formula, Of

Condition = Mapping[str, str | Sequence[str]]  # by column, the values


@dataclass(frozen=True, kw_only=True)
class Total:
    """A figure that the file states, and that its rows must give."""

    name: str = ""  # where a line of names stands above it
    aliases: Sequence[str] = ()
    optional: bool = False
    width: int = 0
    where: Condition = field(default_factory=dict)
    unless: Condition = field(default_factory=dict)
    per: str = ""  # a column of the rows and of the record, such as the currency

    def __post_init__(self) -> None:
        for values in (*self.where.values(), *self.unless.values()):
            if not isinstance(values, Sequence) or not all(isinstance(value, str) for value in values):
                raise UsageError(
                    f'write a total\'s condition in text, as in where={{"type": "1"}}, found {values!r}'
                )

    @property
    def inputs(self) -> list[str]:
        return [*self.where, *self.unless, *filter(None, [self.per])]

    @cached_property
    def measure(self) -> str:
        """Equal for totals that add up the same."""
        ignored = ("name", "aliases", "optional", "width", "measure", "minor", "signs")
        return repr((type(self), {name: value for name, value in vars(self).items() if name not in ignored}))

    def within(self, group: str | None) -> str:
        """As in "the sum of amount in EUR"."""
        return f"{self} in {group}" if group else str(self)

    @property
    def conditions(self) -> str:
        parts = [(name, "is", values) for name, values in self.where.items()]
        parts += [(name, "is not", values) for name, values in self.unless.items()]
        words = (f"{name} {verb} {' or '.join(listed(values))}" for name, verb, values in parts)
        return f" where {' and '.join(words)}" if parts else ""


@dataclass(frozen=True, kw_only=True)
class Count(Total):
    of: Sequence[str] = ()  # the types of record, if not the rows

    def __str__(self) -> str:
        return f"the count of {'records ' + ' and '.join(self.of) if self.of else 'rows'}{self.conditions}"


@dataclass(frozen=True)
class Sum(Total):
    of: str | Formula
    _: KW_ONLY
    minor: int | None = None  # these two, if not as in its column
    signs: str | None = None

    def __str__(self) -> str:
        return f"the sum of {self.of}{self.conditions}"

    @property
    def formula(self) -> Formula:
        return Of(self.of) if isinstance(self.of, str) else self.of

    @property
    def inputs(self) -> list[str]:
        return [*self.formula.names, *super().inputs]


@dataclass(frozen=True)
class Hash(Total):
    """The last digits of a sum, as of routing numbers."""

    of: str
    _: KW_ONLY
    digits: int = 10

    def __str__(self) -> str:
        return f"the hash of {self.of}"

    @property
    def inputs(self) -> list[str]:
        return [self.of, *super().inputs]


@dataclass(frozen=True)
class Checksum(Total):
    """Of a whole file, in a marker or a summary."""

    algorithm: str = "sha256"

    def __post_init__(self) -> None:
        if self.algorithm not in hashlib.algorithms_guaranteed or "shake" in self.algorithm:
            raise UsageError(f"a checksum is md5, sha1, sha256 or the like, found {self.algorithm!r}")


@dataclass(frozen=True, eq=False)
class Record:
    """Lines that begin with `starts`. It may be a sentence, with {} for each of the fields."""

    starts: str
    fields: Sequence[Column | Total] = ()
    _: KW_ONLY
    under: str = ""  # how the line above begins, which names the fields
    since: str = ""  # its totals count from the last record of this type, not from the top of the file
    required: bool | None = None  # a file without it is cut. Those with totals are

    def __post_init__(self) -> None:
        if not isinstance(self.starts, str) or not all(
            isinstance(each, Column | Total) for each in self.fields
        ):
            raise UsageError('write a record as in Record("T", [Count(), Sum("amount")])')
        if self.is_sentence and self.starts.count("{}") != len(self.fields):
            raise UsageError(f"the record {self.starts!r} needs one field for each {{}}")

    def __str__(self) -> str:
        return self.tag or self.under or "totals"

    @property
    def is_sentence(self) -> bool:
        return "{}" in self.starts

    @cached_property
    def tag(self) -> str:
        """A sentence's marks may be of either width."""
        return re.sub(r"(?<=\w)\W+$", "", self.starts.partition("{}")[0]) if self.is_sentence else self.starts

    @cached_property
    def totals(self) -> list[Total]:
        return [each for each in self.fields if isinstance(each, Total)]

    @cached_property
    def columns(self) -> list[Column]:
        return [each for each in self.fields if isinstance(each, Column) and each.name]

    @cached_property
    def is_required(self) -> bool:
        """One for each currency is not: a day with no rows has none."""
        return any(not total.per for total in self.totals) if self.required is None else self.required

    @property
    def states_the_date(self) -> bool:
        return any(column.states == "date" for column in self.columns)

    def read_sentence(self, line: str) -> list[str] | None:
        found = self._sentence.match(unicodedata.normalize("NFKC", line).strip())
        return list(found.groups()) if found else None

    @cached_property
    def _sentence(self) -> re.Pattern[str]:
        pieces = unicodedata.normalize("NFKC", self.starts).split("{}")
        words = (r"\s*".join(map(re.escape, piece.split())) or r"\s+" * bool(piece) for piece in pieces)
        return re.compile("(.{0,200}?)".join(words) + "$" * (not pieces[-1]))


@dataclass(frozen=True)
class Summary:
    """A file among the date's own, whose records state the totals of the others."""

    pattern: str
    records: Sequence[Record]
    _: KW_ONLY
    optional: bool = False  # the others have totals of their own, so it is checked only if it is there


def listed(values: str | Sequence[str]) -> list[str]:
    return [values] if isinstance(values, str) else list(values)
