"""What we use of SFTP version 3.

paramiko's client cannot list a folder that holds one name in another encoding, reads 32 KB at a time
whatever the server allows, and has no bounded read-ahead.
"""

import errno
import struct
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from paramiko import Message, sftp

from tminus.core.errors import UsageError
from tminus.files.sources.ssh import Broken, Connection

_SAFE_READ_BYTES = 32 << 10  # every server must allow this much
_LARGEST_READ_BYTES = 256 << 10
_SMALLEST_READ_BYTES = 512
_LARGEST_REPLY_BYTES = 16 << 20
_AHEAD_BYTES = 8 << 20
_AHEAD_REQUESTS = 64  # as many as OpenSSH's client makes; more hang some servers
_LIMITS = b"limits@openssh.com"
_HAS_SIZE, _HAS_OWNER, _HAS_MODE, _HAS_TIMES, _HAS_MORE = 1, 2, 4, 8, 1 << 31
_NO_SUCH_PATH = 10  # of a later version, but some servers send it
_ERRNO = {
    sftp.SFTP_NO_SUCH_FILE: errno.ENOENT,
    _NO_SUCH_PATH: errno.ENOENT,
    sftp.SFTP_PERMISSION_DENIED: errno.EACCES,
}

Parts = list[memoryview]  # bytes as they arrived, not yet copied together


@dataclass(frozen=True)
class Attributes:
    size: int | None
    mode: int | None
    mtime_ns: int


class _Read(NamedTuple):
    request: int
    offset: int
    length: int


class Session:
    """A refusal raises the OSError that a local file would; a failed connection raises Broken."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._arrived = memoryview(b"")
        self._unsent: list[bytes] = []
        self._replies: dict[int, tuple[int, Parts]] = {}
        self._unanswered: set[int] = set()
        self._last_request = 0
        self._read_bytes = _SAFE_READ_BYTES
        connection.send(struct.pack(">IBI", 5, sftp.CMD_INIT, 3))
        length, kind, _version = self._header()
        if kind != sftp.CMD_VERSION or not 5 <= length <= _LARGEST_REPLY_BYTES:
            raise UsageError(
                f"{connection.address} does not answer in SFTP; a login script there may be printing text"
            )
        if _string(_LIMITS) in b"".join(self._take(length - 5)):
            self._ask_limits()

    def _ask_limits(self) -> None:
        try:
            limits = self._call(sftp.CMD_EXTENDED, _string(_LIMITS), sftp.CMD_EXTENDED_REPLY)
        except OSError:
            return  # a server may offer it and still forbid it
        _packet_bytes, read_bytes = limits.get_int64(), limits.get_int64()
        self._read_bytes = min(read_bytes, _LARGEST_READ_BYTES) or _SAFE_READ_BYTES

    def stat(self, path: bytes) -> Attributes:
        """Follows links."""
        return _attributes(self._call(sftp.CMD_STAT, _string(path), sftp.CMD_ATTRS))

    def listing(self, path: bytes) -> Iterator[tuple[bytes, Attributes]]:
        handle = self._call(sftp.CMD_OPENDIR, _string(path), sftp.CMD_HANDLE).get_binary()
        while parts := self._reply(self._request(sftp.CMD_READDIR, _string(handle)), sftp.CMD_NAME):
            names = Message(b"".join(parts))
            if not (count := names.get_int()):
                break
            for _ in range(count):
                name, _long_name = names.get_binary(), names.get_binary()
                yield name, _attributes(names)
        self.close(handle)

    def open(self, path: bytes) -> bytes:
        arguments = _string(path) + struct.pack(">II", sftp.SFTP_FLAG_READ, 0)
        return self._call(sftp.CMD_OPEN, arguments, sftp.CMD_HANDLE).get_binary()

    def close(self, handle: bytes) -> None:
        self._wait_for(self._request(sftp.CMD_CLOSE, _string(handle)))  # a refusal loses nothing

    def read(self, handle: bytes, offset: int, end: int) -> Iterator[memoryview]:
        """The bytes from `offset` to `end`, or to the end of the file if that comes first."""

        def ask(start: int, length: int) -> _Read:
            arguments = _string(handle) + struct.pack(">QI", start, length)
            return _Read(self._request(sftp.CMD_READ, arguments), start, length)

        reads: deque[_Read] = deque()
        while reads or offset < end:
            most = min(_AHEAD_REQUESTS, _AHEAD_BYTES // self._read_bytes)
            if len(reads) <= most // 2:  # so that many requests share a packet
                while len(reads) < most and offset < end:
                    reads.append(ask(offset, min(self._read_bytes, end - offset)))
                    offset += reads[-1].length
            read = reads.popleft()
            parts = _without_length(self._reply(read.request, sftp.CMD_DATA))
            length = sum(map(len, parts))
            if length > read.length:
                raise Broken("the server sent more than it was asked for")
            if not length:
                return
            if length < read.length:
                self._read_bytes = min(self._read_bytes, max(length, _SMALLEST_READ_BYTES))
                reads.appendleft(ask(read.offset + length, read.length - length))
            yield from parts

    def write(self, path: bytes, content: BinaryIO) -> None:
        flags = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_TRUNC
        opened = self._call(sftp.CMD_OPEN, _string(path) + struct.pack(">II", flags, 0), sftp.CMD_HANDLE)
        handle, offset, writes = _string(opened.get_binary()), 0, deque[int]()
        while (piece := content.read(_SAFE_READ_BYTES)) or writes:
            if piece:
                writes.append(
                    self._request(sftp.CMD_WRITE, handle + struct.pack(">Q", offset) + _string(piece))
                )
                offset += len(piece)
            if len(writes) >= _AHEAD_REQUESTS or not piece:
                self._confirm(writes.popleft())
        self._confirm(self._request(sftp.CMD_CLOSE, handle))

    def make_folder(self, path: bytes) -> None:
        self._confirm(self._request(sftp.CMD_MKDIR, _string(path) + struct.pack(">I", 0)))

    def remove(self, path: bytes) -> None:
        self._confirm(self._request(sftp.CMD_REMOVE, _string(path)))

    def rename(self, old: bytes, new: bytes) -> None:
        self._confirm(self._request(sftp.CMD_RENAME, _string(old) + _string(new)))

    def _confirm(self, request: int) -> None:
        self._reply(request, None)

    def _call(self, kind: int, arguments: bytes, expected: int) -> Message:
        if parts := self._reply(self._request(kind, arguments), expected):
            return Message(b"".join(parts))
        raise FileNotFoundError  # how some servers say so: with the status for the end of a file

    def _request(self, kind: int, arguments: bytes) -> int:
        request = self._last_request = (self._last_request + 1) % (1 << 32)
        self._unsent.append(struct.pack(">IBI", 5 + len(arguments), kind, request) + arguments)
        self._unanswered.add(request)
        return request

    def _reply(self, request: int, expected: int | None) -> Parts:
        """Empty at the end of a file or a listing, and where only a status is expected."""
        kind, parts = self._wait_for(request)
        if kind == expected:
            return parts
        if kind != sftp.CMD_STATUS:
            raise Broken("the server's answer does not fit the request")
        status = Message(b"".join(parts))
        code, words = status.get_int(), " ".join(status.get_binary()[:200].decode(errors="replace").split())
        if code == (sftp.SFTP_EOF if expected else sftp.SFTP_OK):
            return []
        if code in (sftp.SFTP_NO_CONNECTION, sftp.SFTP_CONNECTION_LOST):
            raise Broken(f"the server says {words!r}")
        raise OSError(_ERRNO.get(code, errno.EIO), f"the server says {words!r}")

    def _wait_for(self, request: int) -> tuple[int, Parts]:
        if self._unsent:
            self._connection.send(b"".join(self._unsent))
            self._unsent.clear()
        while request not in self._replies:  # a server may answer in any order
            length, kind, answered = self._header()
            if answered not in self._unanswered or not 5 <= length <= _LARGEST_REPLY_BYTES:
                raise Broken("the server's answer is garbled")
            self._unanswered.remove(answered)
            self._replies[answered] = kind, self._take(length - 5)
        return self._replies.pop(request)

    def _header(self) -> tuple[int, int, int]:
        """A packet's length, which counts the five bytes after it, its kind and its number."""
        return struct.unpack(">IBI", b"".join(self._take(9)))

    def _take(self, size: int) -> Parts:
        parts = []
        while size:
            arrived = self._arrived or memoryview(self._connection.receive())
            parts.append(arrived[:size])
            self._arrived = arrived[size:]
            size -= len(parts[-1])
        return parts


def _string(value: bytes) -> bytes:
    return len(value).to_bytes(4) + value


def _without_length(parts: Parts) -> Parts:
    """The content of the string that `parts` begin with."""
    if not parts:
        return []
    if len(parts[0]) < 4:
        parts = [memoryview(b"".join(parts))]
    left = int.from_bytes(parts[0][:4])
    content = []
    for part in (parts[0][4:], *parts[1:]):
        content.append(part[:left])
        left -= len(content[-1])
    return content


def _attributes(message: Message) -> Attributes:
    flags = message.get_int()
    size = message.get_int64() if flags & _HAS_SIZE else None
    if flags & _HAS_OWNER:
        message.get_bytes(8)
    mode = message.get_int() if flags & _HAS_MODE else None
    _atime, mtime = (message.get_int(), message.get_int()) if flags & _HAS_TIMES else (0, 0)
    for _ in range(2 * message.get_int() if flags & _HAS_MORE else 0):
        if not message.get_remainder():
            break
        message.get_binary()
    return Attributes(size, mode, mtime * 1_000_000_000)
