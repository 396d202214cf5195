"""Tells a damaged file from a fault of this machine."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from tminus.core.errors import BadFile, TminusError


@contextmanager
def blaming(file: str, problem: str) -> Iterator[None]:
    """A damaged file makes the libraries raise errors of every kind."""
    try:
        yield
    except TminusError, MemoryError:
        raise
    except Exception as error:
        # As a full disk. A seek to where a damaged index points gives EINVAL.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise BadFile(file, f"{problem} ({str(error)[:200]}); have it sent again") from None
