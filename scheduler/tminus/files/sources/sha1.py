"""The SHA-1 algorithms that paramiko has dropped, for a source that asks for them. They come last."""

import hashlib
from typing import Any, ClassVar

import paramiko
from cryptography.hazmat.primitives import hashes
from paramiko.kex_gex import KexGexSHA256
from paramiko.kex_group14 import KexGroup14SHA256

_RSA = "ssh-rsa"


class _Group14(KexGroup14SHA256):
    name = "diffie-hellman-group14-sha1"
    hash_algo: ClassVar[Any] = hashlib.sha1


class _GroupExchange(KexGexSHA256):
    name = "diffie-hellman-group-exchange-sha1"
    hash_algo: ClassVar[Any] = hashlib.sha1


class _RsaKey(paramiko.RSAKey):
    HASHES: ClassVar[Any] = {**paramiko.RSAKey.HASHES, _RSA: hashes.SHA1}  # type: ignore[misc]


def allow(transport: Any, key: Any) -> None:
    """For this connection and its login key alone."""
    transport._kex_info = {
        **transport._kex_info,
        _Group14.name: _Group14,
        _GroupExchange.name: _GroupExchange,
    }
    transport._key_info = {**transport._key_info, _RSA: _RsaKey}
    transport._preferred_kex = (*transport._preferred_kex, _Group14.name, _GroupExchange.name)
    transport._preferred_keys = (*transport._preferred_keys, _RSA)
    if isinstance(key, paramiko.RSAKey):
        vars(key)["HASHES"] = _RsaKey.HASHES


def allow_at_login(transport: Any) -> None:
    """A server that has only SHA-1 for its own key has no more for ours, and is too old to say so."""
    usual = transport._preferred_pubkeys
    transport._preferred_pubkeys = (_RSA, *usual) if transport.host_key_type == _RSA else (*usual, _RSA)
