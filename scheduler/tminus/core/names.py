"""The names of handlers, jobs and steps, and of whoever asks for work."""

import getpass
import os
import re
import socket
from collections import Counter
from collections.abc import Iterable

from tminus.core.errors import UsageError


def check_name(kind: str, name: str) -> None:
    # Names become folder names, and must not be taken for an execution's number.
    if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w.-]{0,99}", name):
        raise UsageError(
            f"the {kind} name {name!r} must begin with a letter, and hold up to 100 letters, digits, _ . or -"
        )


def this_user() -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return f"{user}@{socket.gethostname()}"[:200]


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]
