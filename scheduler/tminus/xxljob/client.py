"""Calls to an executor."""

import http.client
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

import msgspec

from tminus.core.errors import Outage, TminusError
from tminus.core.settings import Settings

SUCCESS, FAILURE = 200, 500
TOKEN_HEADER = "XXL-JOB-ACCESS-TOKEN"
_SECONDS, _LOG_SECONDS = 3, 20
_LARGEST_REPLY = 32 << 20


class Unreached(Outage):
    """The executor has certainly not got the call."""

    def __init__(self, address: str, error: OSError) -> None:
        self.problem = f"cannot be reached: {error}"
        super().__init__(f"the executor {address} {self.problem}")


class Reply(msgspec.Struct):
    code: int
    msg: Any = None
    content: Any = None
    data: Any = None  # the content, from 3.3 on

    @property
    def is_success(self) -> bool:
        return self.code == SUCCESS


def ask(settings: Settings, address: str, path: str, **fields: object) -> Reply:
    """No proxy and no redirect, either of which would get the token."""
    parts = urlsplit(address)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    headers = {
        TOKEN_HEADER: settings.xxl_job.access_token or "",
        "Content-Type": "application/json;charset=UTF-8",
    }
    with closing(
        kind(parts.hostname or "", parts.port, timeout=_LOG_SECONDS if path == "log" else _SECONDS)
    ) as connection:
        try:
            connection.connect()
        except OSError as error:
            raise Unreached(address, error) from None
        try:
            connection.request("POST", parts.path + path, msgspec.json.encode(fields), headers)
            return msgspec.json.decode(connection.getresponse().read(_LARGEST_REPLY), type=Reply)
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            raise Outage(f"the executor {address} gave no answer to /{path}: {error}") from None


def says_yes(settings: Settings, address: str, path: str, **fields: object) -> bool | None:
    """None if it does not answer."""
    try:
        return ask(settings, address, path, **fields).is_success
    except TminusError:
        return None
