"""One SSH connection: connect, check the host key, log in, and open the SFTP channel."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import paramiko
from paramiko.ssh_exception import IncompatiblePeer

from tminus.core.errors import UsageError
from tminus.files.sources.host_keys import HostKeys
lazy from tminus.files.sources import sha1

_PROHIBITED = 1
_WINDOW_BYTES = 64 << 20  # never the limit: what we ask for at a time bounds the memory
_PACKET_BYTES = 128 << 10
_RECEIVE_BYTES = 4 << 20


class Broken(Exception):
    """The connection failed; a new one may work."""


class BrokenAtLogin(Broken):
    """Some servers answer a wrong password by hanging up."""


@dataclass(frozen=True)
class Login:
    user: str
    password: str | None = field(repr=False)
    key: paramiko.PKey | None = field(repr=False)
    host_keys: HostKeys
    allow_sha1: bool = False


class Connection:
    """Any thread may `cut` it at any time, which makes a blocked call raise Broken."""

    def __init__(self, address: str, timeout: float) -> None:
        self.has_answered = False
        self.address = address
        self._timeout = timeout
        self._socket: socket.socket | None = None
        self._transport: paramiko.Transport | None = None
        self._why_cut: str | None = None

    def connect(self, host: str, port: int, timeout: float) -> None:
        with self._explaining():
            *others, last = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            for address in others:
                with suppress(OSError):
                    self._connect_to(address[0], address[4], timeout)
                    return
            self._connect_to(last[0], last[4], timeout)

    def _connect_to(self, family: int, address: tuple[Any, ...], timeout: float) -> None:
        if self._socket:
            self._socket.close()
        self._socket = socket.socket(family)
        if self._why_cut:
            raise Broken(self._why_cut)
        self._socket.settimeout(timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.connect(address)

    def open_sftp(self, login: Login, jump: tuple[Login, str, int] | None = None) -> None:
        """With `jump`, the socket leads to a jump host: its login, and the host and port to go on to."""
        assert self._socket
        wire: Any = _BufferedSocket(self._socket)
        transport = self._session(wire, wire, jump[0] if jump else login)
        if jump:
            transport = self._session(self._tunnel(transport, *jump[1:]), wire, login)
        self._start_sftp(transport, wire)

    def _tunnel(self, transport: paramiko.Transport, host: str, port: int) -> paramiko.Channel:
        with self._watched():
            try:
                return transport.open_channel("direct-tcpip", (host, port), ("127.0.0.1", 0))
            except paramiko.ChannelException as error:
                if error.code == _PROHIBITED:
                    raise UsageError(
                        f"the jump host of {self.address} forbids forwarding; ask its owner"
                    ) from None
                raise Broken(f"the jump host cannot reach it ({error.text})") from None

    def _session(self, carrier: Any, wire: _BufferedSocket, login: Login) -> paramiko.Transport:
        transport = self._transport = paramiko.Transport(carrier, _WINDOW_BYTES, _PACKET_BYTES)
        if login.allow_sha1:
            sha1.allow(transport, login.key)
        # paramiko's own limits miss some steps, and report others as a refusal. The watchdog comes first.
        never = 2 * self._timeout + 1
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = never
        transport.clear_to_send_timeout = self._timeout
        with self._watched():
            self._shake_hands(transport, login.host_keys)
        if login.allow_sha1:
            sha1.allow_at_login(transport)
        with self._watched():
            self._log_in(transport, wire, login)
        return transport

    def _start_sftp(self, transport: paramiko.Transport, wire: _BufferedSocket) -> None:
        with self._watched():
            try:
                self._channel = transport.open_session(timeout=2 * self._timeout + 1)
                self._channel.invoke_subsystem("sftp")
            except paramiko.SSHException:
                if wire.has_ended or not transport.is_active():
                    raise
                raise UsageError(
                    f"{self.address} accepts the login but refuses SFTP; ask its owner"
                ) from None
        self._channel.settimeout(self._timeout)

    def _shake_hands(self, transport: paramiko.Transport, host_keys: HostKeys) -> None:
        options = transport.get_security_options()
        # GCM needs no separate MAC, which halves the cost of a byte.
        options.ciphers = sorted(options.ciphers, key=lambda name: "gcm" not in name)
        options.key_types = sorted(options.key_types, key=lambda name: not host_keys.has_key_for(name))
        try:
            transport.start_client()
        except IncompatiblePeer as error:
            raise UsageError(
                f"{self.address} shares no algorithm with us ({error}); "
                "for a server that has only SHA-1, set allow_sha1 for its source"
            ) from None
        finally:
            self.has_answered = bool(transport.remote_version)
        key = transport.get_remote_server_key()
        host_keys.check(key.get_name(), key.asbytes())

    def _log_in(self, transport: paramiko.Transport, wire: _BufferedSocket, login: Login) -> None:
        accepted: list[str] = []
        for secret in (login.key, login.password, login.key if login.password else None):
            # The key has a second turn only where the server wants it after the password.
            if secret is None or (secret is login.key and accepted and "publickey" not in accepted):
                continue
            try:
                if isinstance(secret, str):
                    accepted = transport.auth_password(login.user, secret)  # or keyboard-interactive
                else:
                    accepted = transport.auth_publickey(login.user, secret)
            except (paramiko.SSHException, OSError, EOFError) as error:
                if wire.has_ended:
                    raise BrokenAtLogin(self._why_cut or "the connection was closed at the login") from None
                accepted = getattr(error, "allowed_types", accepted)
                if isinstance(secret, str) or not transport.is_active():
                    break
            if transport.is_authenticated():
                return
        given = " and ".join(what for what, it in (("key", login.key), ("password", login.password)) if it)
        wanted = f" (it asks for: {', '.join(accepted)})" if accepted else ""
        raise UsageError(
            f"{self.address} refused the login{wanted}; check the user name and the {given} of the source"
        )

    def send(self, data: bytes) -> None:
        with self._explaining():
            self._channel.sendall(data)

    def receive(self) -> bytes:
        """All that has arrived, and at least one byte."""
        with self._explaining():
            if data := self._channel.recv(_WINDOW_BYTES):
                return data
            raise EOFError

    def cut(self, why: str = "the connection was closed") -> None:
        """paramiko's thread sees the end of the stream, wakes whoever waits, and cleans up."""
        self._why_cut = self._why_cut or why
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.cut()
        if self._socket and not self._transport:  # else it is for paramiko's thread to close
            self._socket.close()

    @contextmanager
    def _watched(self) -> Iterator[None]:
        watchdog = threading.Timer(self._timeout, self.cut, [f"no answer within {self._timeout:g} s"])
        watchdog.daemon = True
        watchdog.start()
        try:
            with self._explaining():
                yield
        finally:
            watchdog.cancel()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise Broken("no answer in time") from None
        except (paramiko.SSHException, OSError, EOFError) as error:
            reason = getattr(error, "strerror", None) or str(error) or "the connection was closed"
            raise Broken(self._why_cut or reason) from None


class _BufferedSocket:
    """paramiko reads twice for each packet, and every system call makes it queue for the GIL again."""

    def __init__(self, inner: socket.socket) -> None:
        self.has_ended = False
        self._inner = inner
        self._buffer = memoryview(bytearray(_RECEIVE_BYTES))
        self._start = self._end = 0

    def recv(self, size: int) -> memoryview:
        """The view is good until the next call; paramiko copies it at once."""
        if self._start == self._end:
            try:
                self._start, self._end = 0, self._inner.recv_into(self._buffer)
            except TimeoutError:
                raise
            except OSError:
                self._start = self._end = 0
            self.has_ended = not self._end
        start = self._start
        self._start = min(start + size, self._end)
        return self._buffer[start : self._start]

    def send(self, data: bytes) -> int:
        try:
            return self._inner.send(data)
        except ConnectionError:
            self.has_ended = True
            raise

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)


def load_key(path: Path, passphrase: str | None) -> paramiko.PKey:
    secret: Any = passphrase.encode() if passphrase else None  # it reaches a library that wants bytes
    try:
        return paramiko.PKey.from_path(path, secret)
    except OSError as error:
        raise UsageError(f"cannot read the key_file {path}: {error.strerror}") from None
    except Exception:  # each format fails in its own way, and the words may quote the key
        raise UsageError(
            f"cannot use the key_file {path}; it must be a private Ed25519, ECDSA or RSA key as ssh-keygen "
            "writes it, with the right key_passphrase if it has one and none otherwise"
        ) from None
