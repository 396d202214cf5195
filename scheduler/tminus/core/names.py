"""The names of handlers, jobs and steps, and of whoever asks for work."""

import getpass
import json
import os
import re
import socket
from collections import Counter
from collections.abc import Iterable

from tminus.core.errors import UsageError

BROKER_NAME = r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,99}$"


def check_name(kind: str, name: str) -> None:
    # Names become folder names, and must not be taken for an execution's number.
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w.-]{0,99}", name):
        raise UsageError(
            f"the {kind} name {name!r} must begin with a letter, and hold up to 100 letters, digits, _ . or -"
        )


def checked_broker_name(name: object) -> str:
    if not (isinstance(name, str) and re.fullmatch(BROKER_NAME, name)):
        raise UsageError(
            f"a queue's or exchange's name has up to 100 of A-Z, a-z, 0-9 and _ . : -, found {name!r}"
        )
    return name


def this_user() -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"[:200]


def as_literal(name: str) -> str:
    """For Python and for TOML."""
    return json.dumps(name, ensure_ascii=False)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
