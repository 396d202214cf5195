"""A read-only SFTP server on loopback, which stands in for the bank."""

import errno
import hmac
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import paramiko
from paramiko import SFTPAttributes, SFTPHandle, SFTPServer
from paramiko.common import AUTH_FAILED, AUTH_SUCCESSFUL, OPEN_FAILED_UNKNOWN_CHANNEL_TYPE, OPEN_SUCCEEDED
from paramiko.sftp import SFTP_PERMISSION_DENIED

from tminus.core.settings import SourceSettings

_USER = "demo"
_HOST = "127.0.0.1"


@contextmanager
def serve_folder(folder: Path) -> Iterator[SourceSettings]:
    """Serves `folder` on a free port, with a host key and a password made for the occasion."""
    host_key, password = paramiko.ECDSAKey.generate(), secrets.token_urlsafe(18)
    transports: list[paramiko.Transport] = []
    ending = threading.Event()

    def accept(listener: socket.socket) -> None:
        while True:
            client, _ = listener.accept()
            if ending.is_set():
                client.close()
                return
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transport = paramiko.Transport(client)
            transport.add_server_key(host_key)
            transport.set_subsystem_handler("sftp", SFTPServer, _ReadOnlyFolder, folder.resolve())
            transport.start_server(threading.Event(), _PasswordLogin(password))
            transports[:] = [*filter(paramiko.Transport.is_active, transports), transport]

    with socket.create_server((_HOST, 0)) as listener:
        port = listener.getsockname()[1]
        acceptor = threading.Thread(target=accept, args=[listener], name="demo-sftp", daemon=True)
        acceptor.start()
        try:
            yield SourceSettings(
                url=f"sftp://{_USER}@{_HOST}:{port}/",
                password=password,
                host_key=f"{host_key.get_name()} {host_key.get_base64()}",
            )
        finally:
            ending.set()
            socket.create_connection((_HOST, port)).close()  # the portable way to wake `accept`
            acceptor.join()
            for transport in transports:
                transport.close()


class _PasswordLogin(paramiko.ServerInterface):
    def __init__(self, password: str) -> None:
        self._password = password.encode()

    def check_auth_password(self, username: str, password: str | bytes) -> int:
        given = password.encode() if isinstance(password, str) else password
        return (
            AUTH_SUCCESSFUL
            if hmac.compare_digest(given, self._password) and username == _USER
            else AUTH_FAILED
        )

    def check_channel_request(self, kind: str, chanid: int) -> int:
        return OPEN_SUCCEEDED if kind == "session" else OPEN_FAILED_UNKNOWN_CHANNEL_TYPE


class _ReadOnlyFolder(paramiko.SFTPServerInterface):
    """The base class refuses whatever is not defined here."""

    def __init__(self, server: paramiko.ServerInterface, root: Path) -> None:
        super().__init__(server)
        self._root = root

    def list_folder(self, path: str) -> list[SFTPAttributes] | int:
        try:
            children = list(self._inside(path).iterdir())
        except OSError as error:
            return _status(error)
        listing = []
        for child in children:
            with suppress(OSError, UnicodeError):  # paramiko cannot send a name that is not UTF-8
                child.name.encode()
                listing.append(
                    SFTPAttributes.from_stat(self._inside(f"{path}/{child.name}").stat(), child.name)
                )
        return listing

    def stat(self, path: str) -> SFTPAttributes | int:
        try:
            return SFTPAttributes.from_stat(self._inside(path).stat())
        except OSError as error:
            return _status(error)

    lstat = stat

    def open(self, path: str, flags: int, attr: SFTPAttributes) -> SFTPHandle | int:
        if flags != os.O_RDONLY:
            return SFTP_PERMISSION_DENIED
        handle = SFTPHandle(flags)
        try:
            handle.readfile = self._inside(path).open("rb")  # type: ignore[attr-defined]
        except OSError as error:
            return _status(error)
        return handle

    def _inside(self, path: str) -> Path:
        real = Path(os.path.realpath(self._root / path.lstrip("/")))
        if not real.is_relative_to(self._root):
            raise OSError(errno.EACCES, "outside the served folder")
        return real


def _status(error: OSError) -> int:
    return SFTPServer.convert_errno(error.errno or errno.EIO)
