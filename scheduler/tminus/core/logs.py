"""Log lines go to stderr (JSON unless it is a terminal) and to whoever is recording them."""

import json
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

lazy import structlog
lazy from structlog.typing import EventDict

from tminus.core.accounting import Json
from tminus.core.secrets import mask

_recorder: ContextVar[Callable[[Json], None] | None] = ContextVar("recorder", default=None)


def configure(may_run_plugins: bool = True) -> None:
    """Take in the plugins' and the libraries' lines too. Only for a process that tminus owns."""
    if may_run_plugins:
        structlog.configure(processors=_processors())
    logging.basicConfig(handlers=[_Forward()], level=logging.WARNING, force=True)
    for plugins in ("jobs", "handlers"):
        logging.getLogger(plugins).setLevel(logging.INFO)
    # These log a traceback for each broken connection, which we report ourselves.
    for library in ("paramiko", "sqlalchemy.pool", "psycopg", "apprise"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # a chore that is still busy is no news


@contextmanager
def recording(recorder: Callable[[Json], None]) -> Iterator[None]:
    token = _recorder.set(recorder)
    try:
        yield
    finally:
        _recorder.reset(token)


def as_text(event: Json, colors: bool = False) -> str:
    shown = {name: printable(value) if name != "exception" else value for name, value in event.items()}
    shown["timestamp"] = f"{event['timestamp'][:19]}Z"
    return structlog.dev.ConsoleRenderer(colors=colors, sort_keys=False)(None, "", shown)


def printable(value: object) -> str:
    """Text from a file must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def _emit(_logger: Any, level: str, event: EventDict) -> EventDict:
    safe = {
        name: value if isinstance(value, int | float | None) else mask(str(value))
        for name, value in event.items()
    }
    if recorder := _recorder.get():
        recorder(safe)
    if level != "debug":
        line = as_text(safe, colors=True) if sys.stderr.isatty() else json.dumps(safe, ensure_ascii=False)
        with suppress(OSError):  # a closed pipe or a full disk under stderr must not fail a load
            sys.stderr.write(line + "\n")
    raise structlog.DropEvent


def _processors() -> list[Any]:
    return [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        _emit,
    ]


@cache
def _logger() -> Any:
    return structlog.wrap_logger(None, _processors(), structlog.make_filtering_bound_logger(logging.DEBUG))


class _Log:
    """A structlog logger. That library is slow to import, and most commands log nothing."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as when a plugin's names are searched for handlers
            raise AttributeError(name)
        return getattr(_logger(), name)


log = _Log()


class _Forward(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        log.log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)
