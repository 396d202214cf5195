"""What XXL-Job's executors call. As its admin does, it answers 200 with a code inside."""

import secrets
from functools import partial
from typing import Annotated, Literal

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from msgspec import Meta
from sqlalchemy import Connection

from tminus.core.errors import TminusError, UsageError
from tminus.core.logs import log
from tminus.operations.access import NotFound
from tminus.web.rendering import JsonResponse
from tminus.xxljob import calls, registry
from tminus.xxljob.client import FAILURE, SUCCESS, TOKEN_HEADER

router = APIRouter()
Verb = Literal["registry", "registryRemove", "callback"]


class _Registration(msgspec.Struct, rename="camel"):
    registry_key: Annotated[str, Meta(pattern=r"^[^\x00-\x1f]{1,100}$")]
    registry_value: str


class _Callback(msgspec.Struct, rename="camel"):
    log_id: Annotated[int, Meta(ge=0, le=(1 << 63) - 1)]
    handle_code: Annotated[int, Meta(ge=-(10**6), le=10**6)]
    handle_msg: str | None = None


@router.post("/xxl-job-admin/api/{verb}")
@router.post("/api/{verb}")
async def serve_executor(request: Request, verb: Verb) -> Response:
    """A callback is stored before it is acknowledged."""
    repository = request.app.state.site.current_repository()
    if not (token := repository.settings.xxl_job.access_token):
        raise NotFound("there is nothing here")
    try:
        if not secrets.compare_digest(request.headers.get(TOKEN_HEADER, "").encode(), token.encode()):
            log.warning(
                "an executor has a wrong access token", address=request.client and request.client.host
            )
            raise UsageError("the access token is wrong")
        body = await request.body()
        await run_in_threadpool(lambda: repository.db.write(partial(_take, verb, body)))
    except (UsageError, msgspec.DecodeError, UnicodeError) as error:
        return JsonResponse({"code": FAILURE, "msg": str(error)})
    except TminusError:
        return JsonResponse({"code": FAILURE, "msg": "the database does not answer"})
    return JsonResponse({"code": SUCCESS, "msg": None})


def _take(verb: Verb, body: bytes, connection: Connection) -> None:
    if verb == "callback":
        for each in msgspec.json.decode(body, type=list[_Callback]):
            calls.end(connection, each.log_id, each.handle_code, each.handle_msg or "")
    else:
        found = msgspec.json.decode(body, type=_Registration)
        registry.note(connection, found.registry_key, found.registry_value, is_there=verb == "registry")
