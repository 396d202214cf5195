"""Where files come from: a local folder or an SFTP server."""

import threading
from urllib.parse import unquote

from tminus.core.errors import UsageError
from tminus.core.settings import Settings
from tminus.files.sources.base import Changed, Entry, Source
from tminus.files.sources.local import LocalSource

__all__ = ["Changed", "Entry", "Source", "open_source"]


def open_source(name: str, settings: Settings, stop: threading.Event) -> Source:
    """Does no I/O. Setting `stop` ends the wait in an outage."""
    scheme, _, rest = settings.source(name).url.strip().partition(":")
    if scheme.lower() == "sftp":
        from tminus.files.sources.sftp import SftpSource  # paramiko is slow to import

        return SftpSource(name, settings, stop)
    names_a_host = rest.startswith("//") and not rest.startswith("///")
    if scheme.lower() == "file" and rest and not names_a_host:
        return LocalSource(name, settings.path(unquote(rest.removeprefix("//"), errors="surrogateescape")))
    raise UsageError(
        f"the URL of the source {name!r} is not understood; write sftp://user@host/folder, "
        "file:///absolute/folder or file:relative/folder"
    )
