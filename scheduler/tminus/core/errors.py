"""Every error that tminus raises on purpose. The message is for the operator: cause, then cure."""

import difflib
import re
import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path

_VERBATIM = re.compile(r"""(\btminus \w+ [^;]*|(?<!\w)'[^']*')""")  # a whole command, or a quoted value
_FIELDS = (
    ("--reload --reason TEXT", '"reload" and "reason"'),
    (r"--(date|from|to|at|reload|reason|force|files)\b(?: TEXT)?", r'"\1"'),
    ("--dry-run", "a dry run"),
    (r"-p (\w+)=(?:VALUE|N)\b", r'the parameter "\1"'),
    (r"-p (\w+)=(\d+)\b", r'the parameter "\1" at \2'),
)


class TminusError(Exception):
    """The work failed."""

    exit_status = 1


class UsageError(TminusError):
    """A call, a setting or a definition is wrong; running again will not help."""

    exit_status = 2


class Refused(TminusError):
    """The instance is complete, abandoned or running."""

    exit_status = 3


class AlreadyComplete(Refused):
    """The instance needs no more work."""


class AlreadyRunning(Refused):
    """Another process is at work on it."""


class NotYet(TminusError):
    """The files are not there yet. This is a wait, not a failure."""

    exit_status = 4


class BadFile(TminusError):
    """A whole file cannot be loaded as it is."""

    def __init__(self, file: str, problem: str, line: int | None = None) -> None:
        super().__init__(f"{file}:{line}: {problem}" if line else f"{file}: {problem}")
        self.file = file


class BadItem(TminusError):
    """Raise it in a mapper, a processor or a writer to set an item aside, within the skip limit."""


class Outage(TminusError):
    """A server is out of reach, and may come back."""

    waited_out = False  # it has had its retries


class LeaseLost(TminusError):
    """Another process has taken over."""

    def __init__(self) -> None:
        super().__init__("this process lost its lease and was replaced; it has committed nothing since")


class Stopped(BaseException):
    """A stop was asked for. It passes through `except Exception`."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    return _guess(word, names) or (f"known: {', '.join(names)}" if names else "there are none")


def nearest(word: str, known: Iterable[str]) -> str:
    """A remark in brackets, or nothing: for where the known names are too many to list."""
    return f" ({guess})" if (guess := _guess(word, sorted(known))) else ""


def _guess(word: str, names: list[str]) -> str:
    return next((f"did you mean {name!r}?" for name in difflib.get_close_matches(word, names, n=1)), "")


def describe(error: BaseException) -> str:
    """One line for any error. One that we did not foresee is located in the user's code."""
    if isinstance(error, TminusError | Stopped):
        return str(error)
    if isinstance(error, OSError) and error.strerror and not _users_frame(error):
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    # A database error's own text repeats the statement and its values; the driver's does not.
    text = " ".join(str(getattr(error, "orig", None) or error).split())
    return f"{_users_frame(error)}{type(error).__name__}: {text}"


def cause_of(error: TminusError) -> str:
    """Its message, without the cure."""
    return str(error).partition("; ")[0]


def without_flags(message: str) -> str:
    """For a program, which has fields where the command line has options."""
    parts = _VERBATIM.split(message)
    for flag, field in _FIELDS:
        parts[::2] = [re.sub(rf"(?<!\S){flag}", field, words) for words in parts[::2]]
    return "".join(parts)


def locate(error: BaseException) -> str:
    """Like `describe`, but our own errors name the user's line too."""
    return (_users_frame(error) if isinstance(error, TminusError) else "") + describe(error)


def _users_frame(error: BaseException) -> str:
    libraries = (str(Path(__file__).parents[1]), sysconfig.get_path("stdlib"), "<")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        name = frame.filename
        if name.endswith(".py") and not name.startswith(libraries) and "site-packages" not in name:
            return f"{name}:{frame.lineno}: "
    return ""
