"""A folder on an SFTP server. A broken connection is made again, and a download resumes where it was."""

import posixpath
import re
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, unquote_to_bytes

from tminus.core.errors import Outage, UsageError
from tminus.core.patience import FIRST_CONTACT_SECONDS, Patience
from tminus.core.settings import Settings
from tminus.files.sources.base import MISSING, PIECE_BYTES, Entry, Source, bounded, shown_name
from tminus.files.sources.host_keys import HostKeys
from tminus.files.sources.sftp_session import Attributes, Session
from tminus.files.sources.ssh import Broken, BrokenAtLogin, Connection, Login, load_key

_URL = re.compile(
    r"sftp://(?P<user>[^:/]+)(?::(?P<password>[^/]*))?@"
    r"(?P<server>(?P<host>(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?|\[[0-9a-f:.]+\])(?::(?P<port>\d{1,5}))?)"
    r"(?P<path>/[^?#\n]*)?",
    re.IGNORECASE,
)
_MOST_BROKEN_LOGINS = 3  # in a row; more could lock the account
_NOTICE_SECONDS = 0.05


class SftpSource(Source):
    def __init__(self, name: str, settings: Settings, stop: threading.Event) -> None:
        self._settings, self._source = settings, settings.source(name)
        url = _URL.fullmatch(self._source.url.strip())
        if not url or not 0 < int(url["port"] or 22) < 65_536:
            raise UsageError(
                f"the URL of the source {name!r} is not understood; write sftp://user@host:port/folder, "
                "with / in a password as %2F, and ? and # in a folder as %3F and %23"
            )
        super().__init__(name, f"sftp://{url['user']}@{url['server']}{url['path'] or ''}")
        self._user = unquote(url["user"])
        self._password = self._source.password or unquote(url["password"] or "") or None
        if not self._password and not self._source.key_file:
            raise UsageError(f"the source {name!r} needs a key_file or a password")
        self._host, self._port = url["host"].strip("[]"), int(url["port"] or 22)
        self._folder = re.sub(rb"^/~(/+|$)", b"", unquote_to_bytes(url["path"] or ""))
        self._stop = _StopOrClose(stop)
        self._connection: Connection | None = None
        self._session: Session | None = None
        self._has_answered = False
        self._first_try = 0.0
        self._broken_logins = 0

    def close(self) -> None:
        super().close()
        self._stop.set()
        if connection := self._connection:
            connection.cut()

    def _entries(self, folder: str) -> list[Entry]:
        return self._retrying(lambda session: _files(session, self._path(folder)))

    def _path(self, path: str) -> bytes:
        return posixpath.join(self._folder, path.strip("/").encode()) if path else self._folder

    def _put(self, file: Path, path: str) -> None:
        def put(session: Session) -> None:
            for folder in reversed(PurePosixPath(path).parents[:-1]):
                with suppress(OSError):  # as a rule it exists; if it cannot be made, the next step says so
                    session.make_folder(self._path(str(folder)))
            with file.open("rb") as content:
                session.write(self._path(path), content)
                if session.stat(self._path(path)).size not in (None, content.tell()):
                    raise OSError("the server has not stored all of it")

        self._retrying(put)

    def _rename(self, old: str, new: str) -> None:
        def rename(session: Session) -> None:
            try:
                session.stat(self._path(old))
            except MISSING:
                return
            with suppress(*MISSING):
                session.remove(self._path(new))
            session.rename(self._path(old), self._path(new))

        self._retrying(rename)

    def _has_folder(self) -> bool:
        try:
            mode = self._retrying(lambda session: session.stat(self._folder or b".")).mode
        except MISSING:
            return False
        return not stat.S_ISREG(mode or 0)

    def _pieces(self, entry: Entry) -> Iterator[bytes]:
        patience = self._patience()
        parts: list[memoryview] = []
        received = passed_on = 0
        while True:
            try:
                for part in self._download(entry, received):
                    parts.append(part)
                    received += len(part)
                    patience.reset()
                    if received - passed_on >= PIECE_BYTES:
                        piece, parts, passed_on = b"".join(parts), [], received
                        yield piece
                break
            except Broken as error:
                self._wait(patience, error)
        if received > passed_on:
            yield b"".join(parts)

    def _download(self, entry: Entry, offset: int) -> Iterator[memoryview]:
        session = self._connected()
        self._check_file(entry, session)
        handle = session.open(entry.path)
        try:
            for part in filter(None, session.read(handle, offset, entry.size)):
                offset += len(part)
                yield part
            if offset < entry.size:
                raise self._changed(entry)
            self._check_file(entry, session)  # before closing: some servers then move the file away
        except BaseException:
            if session is self._session:
                self._disconnect()  # answers are still on their way
            raise
        try:
            session.close(handle)
        except Broken:
            self._disconnect()  # the file is whole all the same

    def _check_file(self, entry: Entry, session: Session) -> None:
        found = session.stat(entry.path)
        self._check_same(entry, _size(found), found.mtime_ns)

    def _retrying[Result](self, work: Callable[[Session], Result]) -> Result:
        patience = self._patience()
        while True:
            try:
                return work(self._connected())
            except Broken as error:
                self._wait(patience, error)

    def _patience(self) -> Patience:
        self._first_try, self._broken_logins = time.monotonic(), 0
        return Patience(self._settings.outage_seconds, self._stop)

    def _wait(self, patience: Patience, error: Broken) -> None:
        self._disconnect()
        self._check_open()
        problem = f"{self.address}: {error}"
        self._broken_logins = self._broken_logins + 1 if isinstance(error, BrokenAtLogin) else 0
        if self._broken_logins >= _MOST_BROKEN_LOGINS:
            raise _given_up(
                f"{problem}, {self._broken_logins} times; check the user name and the credentials"
            )
        if self._has_answered:
            patience.seconds = self._settings.outage_seconds
            patience.wait(problem)
            return
        advice = f"check the URL of the source {self.name!r}, and that the server is running"
        patience.seconds = min(self._settings.outage_seconds, FIRST_CONTACT_SECONDS)
        if time.monotonic() - self._first_try >= patience.seconds:  # Patience does not count the first try
            raise _given_up(f"{problem}; {advice}")
        patience.wait(problem)

    @cached_property
    def _login(self) -> Login:
        key_file, passphrase = self._source.key_file, self._source.key_passphrase
        key = load_key(self._settings.path(key_file), passphrase) if key_file else None
        host_keys = HostKeys(self.name, self._settings, self._host, self._port)
        return Login(self._user, self._password, key, host_keys, self._source.allow_sha1)

    @cached_property
    def _jump(self) -> SftpSource | None:
        if not (name := self._source.jump):
            return None
        if self._settings.source(name).jump:
            raise UsageError(f"the jump host {name!r} has a jump of its own; tminus goes through one at most")
        return SftpSource(name, self._settings, threading.Event())

    def _connected(self) -> Session:
        if self._session:
            return self._session
        login, timeout = self._login, self._source.timeout_seconds
        connection = self._connection = Connection(self.address, timeout)
        self._check_open()  # only now could `close` have found the connection
        try:
            to_connect = timeout if self._has_answered else min(timeout, FIRST_CONTACT_SECONDS)
            nearest = self._jump or self
            connection.connect(nearest._host, nearest._port, to_connect)
            connection.open_sftp(login, (nearest._login, self._host, self._port) if self._jump else None)
            self._session = Session(connection)
        except BaseException:
            self._disconnect()
            raise
        finally:
            self._has_answered |= connection.has_answered
        self._broken_logins = 0
        return self._session

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._session = None


class _StopOrClose(threading.Event):
    """Is set by itself or by `stop`, which belongs to others too."""

    def __init__(self, stop: threading.Event) -> None:
        super().__init__()
        self._stop = stop

    def wait(self, timeout: float | None = None) -> bool:
        end = time.monotonic() + (float("inf") if timeout is None else timeout)
        while not (self.is_set() or self._stop.is_set()):
            if (left := end - time.monotonic()) <= 0:
                return False
            super().wait(min(left, _NOTICE_SECONDS))
        return True


def _given_up(problem: str) -> Outage:
    outage = Outage(problem)
    outage.waited_out = True
    return outage


def _files(session: Session, folder: bytes) -> list[Entry]:
    entries = []
    is_blank = True
    for name, listed in bounded(session.listing(folder or b".")):
        is_blank = False
        if name in (b"", b".", b"..") or b"/" in name:
            continue
        path = posixpath.join(folder, name)
        if found := _as_file(session, path, listed):
            entries.append(Entry(shown_name(name), _size(found), found.mtime_ns, path))
    if is_blank:
        # OpenSSH lists nothing, not even ".", in a folder that we may read but not enter.
        try:
            session.stat(posixpath.join(folder, b"."))
        except PermissionError:
            raise
        except OSError:
            pass
    return entries


def _as_file(session: Session, path: bytes, listed: Attributes) -> Attributes | None:
    found = listed
    if listed.mode is None or listed.size is None or stat.S_ISLNK(listed.mode):
        try:
            found = session.stat(path)
        except MISSING:
            return None
        except PermissionError:
            return listed  # it could be one of the day's files: list it, so that reading it fails
    # Some servers leave the type out.
    return found if stat.S_IFMT(found.mode or 0) in (stat.S_IFREG, 0) else None


def _size(attributes: Attributes) -> int:
    if attributes.size is None:
        raise OSError("the server does not tell the size of a file, so a download cannot be checked")
    return attributes.size
