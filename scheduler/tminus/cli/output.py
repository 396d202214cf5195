"""Results on stdout, as JSON or as plain text."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from datetime import date, datetime, time
from typing import Any

from tminus.core.logs import printable


def as_json(value: object) -> str:
    return json.dumps(
        value,
        default=_as_text,
        ensure_ascii=False,
        skipkeys=True,
    )


def _as_text(odd: object) -> str:
    """As the API writes it."""
    return odd.isoformat().replace("+00:00", "Z") if isinstance(odd, date | time) else str(odd)


def print_json(value: object) -> None:
    print(as_json(value), flush=True)


def print_json_list(values: Iterable[object]) -> None:
    """Without holding the whole list."""
    sys.stdout.write("[")
    for number, value in enumerate(values):
        sys.stdout.write((",\n" if number else "") + as_json(value))
    print("]")


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    is_number = [
        any(isinstance(value, int) for value in column) for column in zip(header, *rows, strict=True)
    ]
    for line in lines:
        cells = zip(line, widths, is_number, strict=True)
        print(
            "  ".join(
                text.rjust(width) if right else text.ljust(width) for text, width, right in cells
            ).rstrip()
        )


def cell(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "seconds")
    return f"{value:,}" if isinstance(value, int) else printable("" if value is None else value)


def plugins_muted() -> AbstractContextManager[object]:
    """What a plugin prints is not a result."""
    return redirect_stdout(sys.stderr)
