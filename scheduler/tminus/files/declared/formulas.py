"""Amounts that are worked out from a row's other columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from tminus.core.errors import UsageError

DIGITS = 24  # of every amount. A file's have at most 16 before the mark, so no formula can overflow


class Formula:
    """`+` and `-` take an empty value for 0. `a | b` is `a`, unless that is empty or 0."""

    @property
    def names(self) -> list[str]:
        raise NotImplementedError

    def evaluate(self, column: Callable[[str], pa.Array], scale: int) -> pa.Array:
        raise NotImplementedError

    def __add__(self, other: Formula) -> Formula:
        return _Operation("+", self, other)

    def __sub__(self, other: Formula) -> Formula:
        return self + -other

    def __or__(self, other: Formula) -> Formula:
        return _Operation("|", self, other)

    def __neg__(self) -> Formula:
        return _Negation(self)


@dataclass(frozen=True)
class Of(Formula):
    """The value of another column."""

    name: str

    def __str__(self) -> str:
        return self.name

    @property
    def names(self) -> list[str]:
        return [self.name]

    def evaluate(self, column: Callable[[str], pa.Array], scale: int) -> pa.Array:
        if pa.types.is_integer((values := column(self.name)).type):
            values = values.cast(money_type(0))  # Arrow would want room for 19 digits before the mark
        return values.cast(money_type(scale))


@dataclass(frozen=True)
class _Negation(Formula):
    inner: Formula

    def __str__(self) -> str:
        return f"-{self.inner}" if isinstance(self.inner, Of) else f"-({self.inner})"

    @property
    def names(self) -> list[str]:
        return self.inner.names

    def evaluate(self, column: Callable[[str], pa.Array], scale: int) -> pa.Array:
        return pc.negate(_or_zero(self.inner.evaluate(column, scale)))


@dataclass(frozen=True)
class _Operation(Formula):
    sign: str
    left: Formula
    right: Formula

    def __str__(self) -> str:
        return f"{self.left} {self.sign} {self.right}".replace("+ -", "- ")

    @property
    def names(self) -> list[str]:
        return [*self.left.names, *self.right.names]

    def evaluate(self, column: Callable[[str], pa.Array], scale: int) -> pa.Array:
        left, right = (_or_zero(side.evaluate(column, scale)) for side in (self.left, self.right))
        if self.sign == "+":
            return pc.add(left, right).view(left.type)
        return pc.if_else(pc.equal(left, pa.scalar(Decimal(0), left.type)), right, left)


@dataclass(frozen=True)
class Sign:
    """Another column says whether an amount is plus or minus. A value in neither list is never guessed."""

    column: str
    plus: Sequence[str]
    minus: Sequence[str]

    def __post_init__(self) -> None:
        if any(isinstance(words, str) and len(words) > 1 for words in (self.plus, self.minus)):
            raise UsageError('a Sign takes two lists, as in Sign("type", ["CR"], ["DR"])')


def money_type(scale: int) -> pa.DataType:
    return pa.decimal128(DIGITS, scale)


def _or_zero(values: pa.Array) -> pa.Array:
    return values.fill_null(pa.scalar(Decimal(0), values.type)) if values.null_count else values
