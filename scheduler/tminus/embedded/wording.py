"""Errors as a program gets them: they name keywords, not options, and end nothing but the call."""

from collections.abc import Iterator
from contextlib import contextmanager

from tminus.core.errors import Stopped, TminusError, describe, without_flags


def reword(error: BaseException | None) -> None:
    if isinstance(error, TminusError):
        error.args = (without_flags(str(error)),)


@contextmanager
def in_a_programs_words() -> Iterator[None]:
    try:
        yield
    except TminusError as error:
        reword(error)
        raise


def catchable(error: BaseException) -> BaseException:
    """Stopped and SystemExit are no Exceptions, and would end the caller's program."""
    return TminusError(describe(error)) if isinstance(error, Stopped | SystemExit) else error
