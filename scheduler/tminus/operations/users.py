"""The console's users: passwords, roles, logins and API tokens."""

import hashlib
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from functools import cache
from typing import Any

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import Connection, delete, insert, select, update

from tminus.core.accounting import Json
from tminus.core.errors import Refused, UsageError
from tminus.operations.access import Access, NotFound, Role
from tminus.operations.desk import Desk
from tminus.store import trail
from tminus.store.access_tables import grant, token, user
from tminus.store.database import Database
from tminus.store.outbox import safe

_NAME = re.compile(r"[\w.@-]{1,100}")
_PATTERN = re.compile(r"[\w.*?-]{1,100}")
_TOKEN = re.compile(r"tm_([0-9a-f]{12})_[\w-]{43}", re.ASCII)
_PASSWORD_LENGTHS = range(8, 1001)
_hasher = PasswordHasher(time_cost=3, memory_cost=19 << 10, parallelism=1)


class TokenKind(StrEnum):
    LOGIN = "login"
    API = "api"


@dataclass(frozen=True)
class Identity:
    name: str
    access: Access
    token_id: str


def add(desk: Desk, name: str, password: str, role: Role, patterns: list[str]) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError("a user's name has up to 100 letters, digits, and any of _ . @ -")
    hashed = _hashed(password)

    def write(connection: Connection) -> None:
        if connection.scalar(select(user.c.name).filter_by(name=name)):
            raise Refused(f"there is a user {name} already; tminus user password changes the password")
        connection.execute(insert(user), {"name": name, "password_hash": hashed})
        trail.record(connection, desk.user, "add user", None, None, name)
        _grant(connection, desk, name, role, patterns)

    desk.repository.db.write(write)


def set_role(desk: Desk, name: str, role: Role | None, patterns: list[str]) -> None:
    desk.repository.db.write(lambda c: _grant(c, desk, _known(c, name), role, patterns))


def set_password(desk: Desk, name: str, password: str) -> None:
    """It ends the user's logins."""
    hashed = _hashed(password)

    def write(connection: Connection) -> None:
        connection.execute(update(user).filter_by(name=_known(connection, name)).values(password_hash=hashed))
        connection.execute(delete(token).filter_by(user_name=name, kind=TokenKind.LOGIN))
        trail.record(connection, desk.user, "set password", None, None, name)

    desk.repository.db.write(write)


def remove(desk: Desk, name: str) -> None:
    def write(connection: Connection) -> None:
        connection.execute(delete(user).filter_by(name=_known(connection, name)))
        for table in (grant, token):
            connection.execute(delete(table).filter_by(user_name=name))
        trail.record(connection, desk.user, "remove user", None, None, name)

    desk.repository.db.write(write)


def listed(database: Database, only: str | None = None) -> list[Json]:
    def read(connection: Connection) -> list[Json]:
        names = [only] if only else connection.scalars(select(user.c.name).order_by(user.c.name)).all()
        living = select(*token.c["id", "kind", "label", "created_at", "expires_at"])
        living = living.where(token.c.expires_at > datetime.now(UTC)).order_by(token.c.created_at)
        return [
            {
                "name": name,
                "roles": _access(connection, name).grants,
                "tokens": [row._asdict() for row in connection.execute(living.filter_by(user_name=name))],
            }
            for name in names
        ]

    return database.read(read)


def exist(database: Database) -> bool:
    return bool(database.read(lambda connection: connection.scalar(select(user.c.name).limit(1))))


def is_right(database: Database, name: str, password: str) -> bool:
    """It takes as long for a name that is unknown."""
    query = select(user.c.password_hash).filter_by(name=name)
    hashed = _NAME.fullmatch(name) and database.read(lambda connection: connection.scalar(query))
    with suppress(VerificationError):
        return _hasher.verify(hashed or _nobodys(), password) and bool(hashed)
    return False


def note_failure(database: Database, name: str, address: str) -> None:
    """An unknown name is not kept, as it may be a password in the wrong field."""

    def write(connection: Connection) -> None:
        known = _NAME.fullmatch(name) and connection.scalar(select(user.c.name).filter_by(name=name))
        trail.record(connection, known or "unknown", "failed login", None, None, address)

    database.write(write)


def issue(desk: Desk, name: str, kind: TokenKind, life: timedelta, label: str) -> str:
    """Only its hash is kept."""
    number, now = secrets.token_hex(6), datetime.now(UTC)
    secret = f"tm_{number}_{secrets.token_urlsafe(32)}"
    values = {"id": number, "sha256": _digest(secret), "kind": kind, "label": safe(label)[:200]}

    def write(connection: Connection) -> None:
        connection.execute(delete(token).where((token.c.expires_at < now) | (token.c.id == number)))
        times = {"created_at": now, "expires_at": now + life}
        connection.execute(insert(token), {"user_name": _known(connection, name), **values, **times})
        action = "log in" if kind == TokenKind.LOGIN else "add token"
        trail.record(connection, desk.user, action, None, None, f"{name} {number}", label)

    desk.repository.db.write(write)
    return secret


def revoke(desk: Desk, name: str, token_id: str | None) -> int:
    """Without an id, all the user's logins and tokens."""

    def write(connection: Connection) -> int:
        which = {"user_name": _known(connection, name)} | ({"id": token_id} if token_id else {})
        if not (count := connection.execute(delete(token).filter_by(**which)).rowcount) and token_id:
            raise NotFound(f"{name} has no login or token {token_id}")
        trail.record(connection, desk.user, "revoke", None, None, f"{name} {token_id or 'all'}")
        return count

    return desk.repository.db.write(write)


def identify(database: Database, secret: str, kind: TokenKind) -> Identity | None:
    def read(connection: Connection, number: str) -> Identity | None:
        row: Any = connection.execute(select(token).filter_by(id=number, kind=kind)).first()
        if row and row.expires_at > datetime.now(UTC) and secrets.compare_digest(row.sha256, _digest(secret)):
            return Identity(row.user_name, _access(connection, row.user_name), number)
        return None

    found = _TOKEN.fullmatch(secret)
    return database.read(lambda connection: read(connection, found[1])) if found else None


def _access(connection: Connection, name: str) -> Access:
    rows = connection.execute(select(grant).filter_by(user_name=name).order_by(grant.c.pattern))
    return Access({row.pattern: Role(row.role) for row in rows})


def _grant(connection: Connection, desk: Desk, name: str, role: Role | None, patterns: list[str]) -> None:
    for pattern in patterns:
        if not _PATTERN.fullmatch(pattern):
            raise UsageError(f"{pattern!r} is no handler's name, nor a pattern such as 'wechat_*'")
        had = connection.execute(delete(grant).filter_by(user_name=name, pattern=pattern)).rowcount
        if role:
            connection.execute(insert(grant), {"user_name": name, "pattern": pattern, "role": role})
        elif not had:
            raise UsageError(f"{name} has no role on {pattern!r} to take away; see tminus user list")
        trail.record(connection, desk.user, "grant", None, None, f"{name}: {role or 'none'} on {pattern}")


def _known(connection: Connection, name: str) -> str:
    if not connection.scalar(select(user.c.name).filter_by(name=name)):
        raise NotFound(f"there is no user {name!r}; see tminus user list")
    return name


def _hashed(password: str) -> str:
    if len(password) not in _PASSWORD_LENGTHS:
        raise UsageError(f"a password has {_PASSWORD_LENGTHS[0]} to {_PASSWORD_LENGTHS[-1]} characters")
    return _hasher.hash(password)


@cache
def _nobodys() -> str:
    return _hasher.hash(secrets.token_hex())


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
