"""Who is asking, and the lookups that also authorise."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from itsdangerous import Signer

from tminus.core.errors import UsageError
from tminus.operations import details, users
from tminus.operations.access import Forbidden, Role
from tminus.operations.desk import Desk
from tminus.operations.users import Identity, TokenKind
from tminus.web.site import Site

LOGIN_COOKIE = "tminus_login"
_sent_bearer = HTTPBearer(auto_error=False)
_Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(_sent_bearer)]
_Number = Annotated[int, Path(ge=0, lt=1 << 63)]


class NotLoggedIn(UsageError):
    pass


@dataclass(frozen=True)
class Visitor:
    identity: Identity
    desk: Desk
    csrf: str


def csrf_for(secret: str) -> str:
    """Another site can make a browser send its cookie, but cannot read it to sign this."""
    return Signer(secret).get_signature("csrf").decode()


def check_csrf(secret: str | None, given: str) -> None:
    if not (secret and Signer(secret).verify_signature("csrf", given)):
        raise Forbidden("this form has expired; load its page again")


async def sent_csrf(request: Request) -> str:
    is_form = request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
    return str((await request.form()).get("csrf", "")) if is_form else request.headers.get("x-csrf-token", "")


def _identified(request: Request, bearer: _Bearer) -> tuple[Identity, str]:
    """With the secret that it was known by."""
    site: Site = request.app.state.site
    secret = bearer.credentials if bearer else request.cookies.get(LOGIN_COOKIE, "")
    if not (
        identity := users.identify(site.repository.db, secret, TokenKind.API if bearer else TokenKind.LOGIN)
    ):
        raise NotLoggedIn("send Authorization: Bearer TOKEN, with a token from tminus user token NAME")
    return identity, secret


class LoginFirst(APIRoute):
    """For uploads. FastAPI would read a stranger's whole body before it asks who that is."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def answer_if_known(request: Request) -> Response:
            await run_in_threadpool(_identified, request, await _sent_bearer(request))
            return await answer(request)

        return answer_if_known


def _visitor(request: Request, bearer: _Bearer, csrf: Annotated[str, Depends(sent_csrf)]) -> Visitor:
    identity, secret = _identified(request, bearer)
    desk = request.app.state.site.desk(f"{identity.name} ({'API' if bearer else 'console'})", identity.access)
    request.state.visitor = visitor = Visitor(identity, desk, csrf_for(secret))
    if not bearer and request.method not in ("GET", "HEAD"):
        check_csrf(secret, csrf)
    return visitor


Visiting = Annotated[Visitor, Depends(_visitor)]


async def _desk(visitor: Visiting) -> Desk:
    return visitor.desk


AtDesk = Annotated[Desk, Depends(_desk)]


def _handler_for(role: Role) -> Any:
    async def handler(desk: AtDesk, name: Annotated[str, Path(pattern=r"^[\w.-]{1,100}$")]) -> str:
        desk.access.require(name, role)
        return name

    return Depends(handler)


def _row_for(find: Any, role: Role) -> Any:
    def row(desk: AtDesk, number: _Number) -> Any:
        return find(desk, number, role)

    return Depends(row)


SeenHandler = Annotated[str, _handler_for(Role.VIEWER)]
OperatedHandler = Annotated[str, _handler_for(Role.OPERATOR)]
AdministeredHandler = Annotated[str, _handler_for(Role.ADMIN)]
SeenRun = Annotated[Any, _row_for(details.find_run, Role.VIEWER)]
OperatedRun = Annotated[Any, _row_for(details.find_run, Role.OPERATOR)]
SeenExecution = Annotated[Any, _row_for(details.find_execution, Role.VIEWER)]
OperatedExecution = Annotated[Any, _row_for(details.find_execution, Role.OPERATOR)]
