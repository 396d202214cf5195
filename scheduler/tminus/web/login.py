"""Logging in and out, and a user's own tokens."""

import re
import secrets
from datetime import timedelta
from http import HTTPStatus
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from tminus.operations import users
from tminus.operations.access import Access, Forbidden
from tminus.operations.users import TokenKind
from tminus.web.inputs import Text
from tminus.web.rendering import LANGUAGE_COOKIE, go_to, render
from tminus.web.site import Site
from tminus.web.visitors import LOGIN_COOKIE, Visiting, check_csrf, csrf_for, sent_csrf

router = APIRouter()
_FORM_COOKIE = "tminus_form"
_BY_NAME, _BY_ADDRESS = parse("10 per 15 minutes"), parse("100 per 15 minutes")
_TOKEN_DAYS = 90


class Attempts:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def begin(self, name: str, address: str) -> bool:
        """It counts before the password is tried, so that many at once gain nothing."""
        return self._limiter.test(_BY_ADDRESS, address) and self._limiter.hit(_BY_NAME, name)

    def end(self, name: str, address: str, is_right: bool) -> None:
        if is_right:
            self._limiter.clear(_BY_NAME, name)
        else:
            self._limiter.hit(_BY_ADDRESS, address)


@router.get("/login")
def form(request: Request, next: str = "/") -> Response:
    return _form(request, next, HTTPStatus.OK)


@router.post("/login")
def log_in(
    request: Request,
    csrf: Annotated[str, Depends(sent_csrf)],
    name: Annotated[str, Form(max_length=1000)] = "",
    password: Annotated[str, Form(max_length=1000)] = "",
    next: Annotated[str, Form()] = "/",
) -> Response:
    check_csrf(request.cookies.get(_FORM_COOKIE), csrf)
    site: Site = request.app.state.site
    attempts, address = request.app.state.attempts, request.client.host if request.client else ""
    if not attempts.begin(name := name.strip(), address):
        return _form(request, next, HTTPStatus.TOO_MANY_REQUESTS, name)
    attempts.end(name, address, is_right := users.is_right(site.repository.db, name, password))
    if not is_right:
        users.note_failure(site.repository.db, name, address)
        return _form(request, next, HTTPStatus.UNAUTHORIZED, name)
    desk = site.desk(f"{name} (console)", Access({}))
    life = timedelta(hours=desk.repository.settings.web.login_hours)
    secret = users.issue(desk, name, TokenKind.LOGIN, life, address)
    return _with_cookie(request, go_to(_own(next)), LOGIN_COOKIE, secret)


@router.post("/logout")
def log_out(visitor: Visiting) -> Response:
    users.revoke(visitor.desk, visitor.identity.name, visitor.identity.token_id)
    (response := go_to("/login")).delete_cookie(LOGIN_COOKIE)
    return response


@router.get("/language/{code}")
def language(request: Request, code: Literal["en", "zh"], next: str = "/") -> Response:
    return _with_cookie(request, go_to(_own(next)), LANGUAGE_COOKIE, code, 366 * 86_400)


@router.get("/account")
def account(request: Request, visitor: Visiting) -> Response:
    return _account(request, visitor, None)


@router.post("/account")
def add_token(request: Request, visitor: Visiting, label: Annotated[Text, Form()] = None) -> Response:
    if "authorization" in request.headers:
        raise Forbidden("a token cannot make another, which would outlive it")
    life = timedelta(_TOKEN_DAYS)
    return _account(
        request, visitor, users.issue(visitor.desk, visitor.identity.name, TokenKind.API, life, label or "")
    )


@router.post("/account/revoke")
def revoke(visitor: Visiting, id: Annotated[str, Form(pattern=r"^\w{12}$")]) -> Response:
    users.revoke(visitor.desk, visitor.identity.name, id)
    return go_to("/account")


def _account(request: Request, visitor: Visiting, secret: str | None) -> Response:
    [user] = users.listed(visitor.desk.repository.db, visitor.identity.name)
    return render(request, "account", user=user, secret=secret)


def _form(request: Request, wanted: str, status: HTTPStatus, name: str = "") -> Response:
    secret = request.cookies.get(_FORM_COOKIE) or secrets.token_urlsafe()
    has_users = users.exist(request.app.state.site.repository.db)
    fields = {"csrf": csrf_for(secret), "next": _own(wanted), "name": name}
    page = render(request, "login", status, has_users=has_users, **fields)
    return _with_cookie(request, page, _FORM_COOKIE, secret)


def _with_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int | None = None
) -> Response:
    response.set_cookie(name, value, seconds, httponly=True, secure=request.url.scheme == "https")
    return response


def _own(path: str) -> str:
    return path if re.fullmatch(r"/(?!/)[^\\\s\x00-\x1f]*", path) else "/"
