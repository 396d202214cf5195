"""Pages from templates, in English or Chinese; and JSON that keeps money exact."""

import tomllib
from datetime import datetime
from decimal import Decimal
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
from cron_descriptor import ExpressionDescriptor, FormatError, MissingFieldError, Options
from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from tminus.core.accounting import Json
from tminus.core.logs import printable
from tminus.core.status import UNDER_WAY, WITH_BREAKS, WITH_REJECTS, State, Status
from tminus.operations.access import Role
from tminus.operations.board import Mark, mark_of
from tminus.schedule.cron import SHORTHANDS
from tminus.web import drawing

LANGUAGE_COOKIE = "tminus_language"
_LOG_FRAME = ("event", "exception", "level", "timestamp", "run", "handler", "date", "execution", "job")
_MARKS: dict[tuple[str, str], Mark] = {
    (Status.COMPLETED, WITH_BREAKS): Mark.BREAKS,
    (Status.COMPLETED, WITH_REJECTS): Mark.REJECTS,
    (Status.STOPPED, State.WAITING): Mark.WAITING,
}


class JsonResponse(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content, enc_hook=str)


def go_to(path: str) -> Response:
    return RedirectResponse(path, HTTPStatus.SEE_OTHER)


def render(request: Request, template: str, status_code: int = HTTPStatus.OK, **values: Any) -> Response:
    chosen = request.cookies.get(LANGUAGE_COOKIE) or request.headers.get("accept-language", "")
    visitor = getattr(request.state, "visitor", None)

    def here(**changes: object) -> str:
        query = {name: value for name, value in (dict(request.query_params) | changes).items() if value}
        return request.url.path + f"?{urlencode(query)}" * bool(query)

    page = _environment("zh" if chosen.lower().startswith("zh") else "en").get_template(f"{template}.html")
    common = {"visitor": visitor, "here": here, "path": request.url.path, "status_code": status_code}
    return HTMLResponse(page.render(common | values), status_code)


@cache
def _environment(language: str) -> Environment:
    chinese = tomllib.loads(Path(__file__).with_name("chinese.toml").read_text(encoding="utf-8"))
    words: dict[str, str] = chinese if language == "zh" else {}

    def translate(text: str, **values: object) -> str:
        return words.get(text, text).format(**values) if values else words.get(text, text)

    environment = Environment(
        loader=PackageLoader("tminus.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: "" if value is None else value,
    )
    environment.globals |= {"_": translate, "language": language, "Role": Role, "Mark": Mark, "draw": drawing}
    environment.filters |= {
        "number": lambda number: f"{number:,}",
        "money": lambda text: text if "*" in text else f"{Decimal(text):,f}",
        "mark": mark_of,
        "ending": _ending,
        "printable": printable,
        "took": _took,
        "log_values": _log_values,
        "in_words": lambda cron: _in_words(cron, language),
    }
    return environment


def _ending(line: Json) -> Mark:
    """The status decides, as an exit code may be any text of the user's."""
    if line["status"] in UNDER_WAY:
        return Mark.RUNNING
    return _MARKS.get((line["status"], line["exit_code"]), mark_of(line["status"]))


def _took(line: Json) -> str:
    start: datetime | None = line["started_at"]
    if not start:
        return ""
    minutes, seconds = divmod(((line["ended_at"] or datetime.now(start.tzinfo)) - start).total_seconds(), 60)
    return f"{minutes:.0f} min {seconds:.0f} s" if minutes > 0 else f"{seconds:.1f} s"


def _log_values(line: Json) -> str:
    return " ".join(f"{name}={value}" for name, value in line.items() if name not in _LOG_FRAME)


def _in_words(cron: str, language: str) -> str:
    options, cron = Options(), SHORTHANDS.get(cron.strip().upper(), cron)
    options.locale_code, options.use_24hour_time_format = "zh_CN" if language == "zh" else "en_US", True
    options.day_of_week_start_index_zero = len(cron.split()) == 5
    try:
        return str(ExpressionDescriptor(cron, options).get_description())
    except FormatError, MissingFieldError, ValueError:
        return cron
