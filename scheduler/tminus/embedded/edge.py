"""The edge between a program and tminus: what comes in is checked, and errors name keywords, not options."""

from collections.abc import Callable
from functools import wraps

from tminus.core.errors import Stopped, TminusError, UsageError, describe, without_flags

_FLAGS = {"all", "check", "dry_run", "force", "reload", "remove_rows", "summary"}


def for_a_program[**Given, Result](method: Callable[Given, Result]) -> Callable[Given, Result]:
    @wraps(method)
    def checked(*arguments: Given.args, **options: Given.kwargs) -> Result:
        for name, value in options.items():
            if name in _FLAGS and not isinstance(value, bool):  # "false" would count as true
                raise UsageError(f"{name} is True or False, found {value!r}")
            if name == "limit" and not (isinstance(value, int) and value > 0):
                raise UsageError(f"limit is a whole number from 1, found {value!r}")
        try:
            return method(*arguments, **options)
        except TminusError as error:
            reword(error)
            raise

    return checked


def reword(error: BaseException | None) -> None:
    if isinstance(error, TminusError):
        error.args = (without_flags(str(error).replace("--from ", '"from_" ')),)


def catchable(error: BaseException) -> BaseException:
    """Stopped and SystemExit are no Exceptions, and would end the caller's program."""
    return TminusError(describe(error)) if isinstance(error, Stopped | SystemExit) else error
