"""/healthz and /metrics."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import GaugeMetricFamily
from sqlalchemy import select

from tminus.core.accounting import Json
from tminus.core.errors import TminusError
from tminus.operations.gauges import gauges
from tminus.web.rendering import JsonResponse
from tminus.web.site import Site
from tminus.web.visitors import AtDesk

router = APIRouter()
_GAUGES = {
    "last_completed": ("last_completed_business_date_seconds", "The latest date that is done, at 00:00 UTC."),
    "next_fire": ("next_fire_seconds", "When it fires next."),
    "paused": ("paused", "1 while it is paused."),
    "worker_slots": ("worker_slots", "How many runs the workers of its queue can take at once."),
    "open": ("open_duties", "Dates and accounts that it still owes."),
    "late": ("late_duties", "Of those, the ones that are past their deadline."),
}


@router.get("/healthz")
def health(request: Request) -> Response:
    """Needs no login. 503 if the scheduler or the database is down."""
    site: Site = request.app.state.site
    try:
        has_answered = bool(site.repository.db.read(lambda connection: connection.scalar(select(1))))
    except TminusError:
        has_answered = False
    found = {"scheduler": site.is_scheduling(), "database": has_answered}
    return JsonResponse(found, HTTPStatus.OK if all(found.values()) else HTTPStatus.SERVICE_UNAVAILABLE)


@router.get("/metrics")
def metrics(request: Request, desk: AtDesk) -> Response:
    """For Prometheus, of the handlers that the token may see."""
    collector: Any = _Gauges(gauges(desk), request.app.state.site.is_scheduling())
    return Response(generate_latest(collector), media_type=CONTENT_TYPE_LATEST)


class _Gauges:
    def __init__(self, by_handler: dict[str, Json], is_scheduling: bool) -> None:
        self._by_handler, self._is_scheduling = by_handler, is_scheduling

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield GaugeMetricFamily("tminus_scheduler_up", "1 while it tends the queue.", self._is_scheduling)
        for key, (name, meaning) in _GAUGES.items():
            family = GaugeMetricFamily(f"tminus_{name}", meaning, labels=["handler"])
            for handler, figures in self._by_handler.items():
                if figures[key] is not None:
                    family.add_metric([handler], _number(figures[key]))
            yield family


def _number(figure: date | int) -> float:
    if isinstance(figure, date):
        return (figure if isinstance(figure, datetime) else datetime.combine(figure, time(), UTC)).timestamp()
    return figure
