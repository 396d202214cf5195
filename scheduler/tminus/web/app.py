"""The application: its routes, its headers, and how an error looks."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from tminus.core.accounting import Json
from tminus.core.errors import Outage, Refused, TminusError, UsageError, describe, without_flags
from tminus.core.logs import log
from tminus.core.secrets import mask
from tminus.operations.access import Forbidden, NotFound
from tminus.web import actions, api, executors, login, monitoring, pages
from tminus.web.rendering import JsonResponse, render
from tminus.web.site import Site
from tminus.web.visitors import NotLoggedIn, Visiting

_LARGEST_BODY = 1 << 20
_LARGEST_UPLOAD = 32 << 20
_UPLOADS = ("/rejects/apply", "/api/callback")  # an executor sends all that it has gathered at once
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; frame-ancestors 'none'; form-action 'self'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_STATUSES = (
    (NotLoggedIn, HTTPStatus.UNAUTHORIZED),
    (Forbidden, HTTPStatus.FORBIDDEN),
    (NotFound, HTTPStatus.NOT_FOUND),
    (UsageError, HTTPStatus.BAD_REQUEST),
    (Refused, HTTPStatus.CONFLICT),
    (TminusError, HTTPStatus.SERVICE_UNAVAILABLE),
)


def make_app(site: Site) -> FastAPI:
    app = FastAPI(title="tminus", version="1", openapi_url=None)
    app.state.site, app.state.attempts = site, login.Attempts()
    for router in (login.router, pages.router, actions.router, executors.router):
        app.include_router(router, include_in_schema=False)
    app.include_router(api.router)
    app.include_router(monitoring.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))

    @app.get(f"{api.PREFIX}/openapi.json", include_in_schema=False)
    def openapi(_visitor: Visiting) -> Response:
        return JsonResponse(app.openapi())

    app.middleware("http")(_guard)
    for kind in (TminusError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    return app


async def _guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    limit = _LARGEST_UPLOAD if request.url.path.endswith(_UPLOADS) else _LARGEST_BODY
    if "transfer-encoding" in request.headers or int(request.headers.get("content-length", 0)) > limit:
        message = f"a request needs a Content-Length of up to {limit:,} bytes"
        return JsonResponse({"error": message}, HTTPStatus.CONTENT_TOO_LARGE)
    response = await proceed(request)
    response.headers.update(_HEADERS)
    response.headers["Cache-Control"] = "no-cache" if request.url.path.startswith("/static/") else "no-store"
    return response


def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, str(error.detail)
    elif isinstance(error, RequestValidationError):
        status = HTTPStatus.BAD_REQUEST
        message = "; ".join(map(_wrong_field, error.errors()[:5]))
    else:
        status = next(status for kind, status in _STATUSES if isinstance(error, kind))
        message = without_flags(mask(describe(error)))
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        log.error("the console cannot answer", reason=message)
        if isinstance(error, Outage) or not hasattr(request.state, "visitor"):
            message = "the database does not answer"  # a stranger is told nothing of its address
    if request.url.path.startswith((api.PREFIX, "/metrics")):
        challenge = {"WWW-Authenticate": "Bearer"} if status == HTTPStatus.UNAUTHORIZED else None
        return JsonResponse({"error": message}, status, challenge)
    if status == HTTPStatus.UNAUTHORIZED:
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?") if request.method == "GET" else "/"
        return RedirectResponse(f"/login?{urlencode({'next': wanted})}", HTTPStatus.SEE_OTHER)
    return render(request, "error", status_code=status, message=message)


def _wrong_field(error: Json) -> str:
    if error["type"] == "json_invalid":
        return f"the body is not JSON: {error['ctx']['error']}, at character {error['loc'][-1]}"
    return f"{next(part for part in reversed(error['loc']) if isinstance(part, str))}: {error['msg']}"
