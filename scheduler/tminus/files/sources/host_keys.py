"""Decides whether a server's host key is the expected one.

paramiko's own reader gives up on a known_hosts file that has one marker line, and knows no wildcards.
"""

import base64
import hashlib
import hmac
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tminus.core.errors import UsageError
from tminus.core.settings import Settings

_KEY_LINE = re.compile(
    r"(?:(?P<marker>@\S+)\s+)?(?:(?P<hosts>\S+)\s+)??"
    r"(?P<kind>(?:ssh|ecdsa)-\S+)\s+(?P<key>AAAA[A-Za-z0-9+/]+=*)(?:\s|$)"
)


@dataclass(frozen=True)
class _Line:
    marker: str | None
    hosts: str
    kind: str
    key: bytes


class HostKeys:
    """The keys that a source's `host_key` pins, or else those that known_hosts has for it."""

    def __init__(self, name: str, settings: Settings, host: str, port: int) -> None:
        source = settings.source(name)
        self._host, self._port = host, port
        self._setting = f"host_key of the source {name!r}"
        if source.host_key:
            self._origin = self._setting
            lines = list(_parse(source.host_key))
            if not lines:
                raise UsageError(
                    f"{self._setting} is not a public key; write a line like 'ssh-ed25519 AAAA...', "
                    f"as ssh-keyscan -p {port} {host} prints it"
                )
        else:
            path = settings.path(source.known_hosts)
            self._origin = str(path)
            try:
                text = path.read_text(encoding="utf-8", errors="replace")
            except FileNotFoundError:
                text = ""
            except OSError as error:
                raise UsageError(f"cannot read {path}: {error.strerror}; or set {self._setting}") from None
            known_as = (host if port == 22 else f"[{host}]:{port}").lower()
            lines = [line for line in _parse(text) if line.marker or _names(line.hosts, known_as)]
        self._trusted = [line for line in lines if not line.marker]
        self._revoked = {line.key for line in lines if line.marker == "@revoked"}

    def has_key_for(self, algorithm: str) -> bool:
        kind = "ssh-rsa" if algorithm.startswith("rsa-sha2-") else algorithm
        return any(line.kind == kind and line.key not in self._revoked for line in self._trusted)

    def check(self, kind: str, key: bytes) -> None:
        digest = base64.b64encode(hashlib.sha256(key).digest()).decode().rstrip("=")
        seen = f"the host key of {self._host}:{self._port} ({kind} SHA256:{digest})"
        if key in self._revoked:
            raise UsageError(f"{seen} is revoked in {self._origin}; ask the server's owner for the new one")
        if any(line.key == key for line in self._trusted):
            return
        problem = f"does not match {self._origin}" if self._trusted else f"is not in {self._origin}"
        raise UsageError(
            f"{seen} {problem}; confirm this fingerprint with the server's owner, "
            f'then set {self._setting} to "{kind} {base64.b64encode(key).decode()}"'
        )


def _parse(text: str) -> Iterator[_Line]:
    for written in map(str.strip, text.splitlines()):
        if not written.startswith("#") and (found := _KEY_LINE.match(written)):
            try:
                key = base64.b64decode(found["key"])
            except ValueError:
                continue
            yield _Line(found["marker"], found["hosts"] or "", found["kind"], key)


def _names(hosts: str, host: str) -> bool:
    """Does the first field of a known_hosts line stand for this host?"""
    if hosts.startswith("|1|"):
        try:
            salt, digest = map(base64.b64decode, hosts.split("|")[2:])
        except ValueError:
            return False
        return hmac.digest(salt, host.encode(), "sha1") == digest
    patterns = hosts.lower().replace("[", "[[]").split(",")  # brackets stand for themselves here
    matching = [pattern for pattern in patterns if fnmatchcase(host, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
