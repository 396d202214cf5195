"""The pages."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from tminus.core.status import State, Status
from tminus.operations import board, breaks, details, handlers, records
from tminus.web.inputs import Count, Day, Filtered, MaybeDay, RunForm
from tminus.web.rendering import go_to, render
from tminus.web.visitors import AtDesk, OperatedHandler, SeenExecution, SeenHandler, SeenRun

router = APIRouter()
_BREAKS = 100  # on a page


@router.get("/")
def home(request: Request, desk: AtDesk, until: MaybeDay = None, page: Count = 0) -> Response:
    return render(request, "home", **board.board(desk, until, page), page=page, span=timedelta(board.DAYS))


@router.get("/handlers/{name}")
def handler(request: Request, desk: AtDesk, name: SeenHandler) -> Response:
    runs = records.runs(desk, records.Filter(name, limit=10))
    return render(request, "handler", handler=handlers.page(desk, name), runs=runs)


@router.get("/handlers/{name}/dates/{date}")
def day(request: Request, desk: AtDesk, name: SeenHandler, date: Day) -> Response:
    found = handlers.day(desk, name, date)
    if found["mark"] == board.Mark.BREAKS and len(found["duties"]) == 1:
        return go_to(f"/executions/{found['execution_id']}/breaks")
    if len(found["duties"]) == 1 and (number := found["duties"][0]["run_id"]):
        return go_to(f"/runs/{number}")
    if not found["duties"] and found.get("execution_id"):
        return go_to(f"/executions/{found['execution_id']}")
    return render(request, "day", day=found)


@router.get("/handlers/{name}/confirm")
def confirm(
    request: Request, desk: AtDesk, name: OperatedHandler, asked: Annotated[RunForm, Query()]
) -> Response:
    return render(request, "confirm", name=name, asked=asked, plan=handlers.plan(desk, asked.order_for(name)))


@router.get("/runs/{number}")
def run(request: Request, desk: AtDesk, row: SeenRun) -> Response:
    return render(request, "run", run=details.of_run(desk, row), log=details.run_log(desk, row))


@router.get("/executions/{number}")
def execution(request: Request, desk: AtDesk, row: SeenExecution) -> Response:
    found = details.of_execution(desk, row)
    rejects = details.first_rejects(desk, row) if found["open_rejects"] else []
    return render(
        request, "execution", execution=found, rejects=rejects, log=details.execution_log(desk, row)
    )


@router.get("/executions/{number}/breaks")
def of_breaks(
    request: Request, desk: AtDesk, row: SeenExecution, all: bool = False, page: Count = 0
) -> Response:
    days = breaks.days_of_execution(desk, row)
    steps, stale = breaks.page(desk, days, all, page * _BREAKS, _BREAKS), breaks.staleness(desk, days)
    paging = {
        "everything": all,
        "page": page,
        "has_more": any(len(each["breaks"]) == _BREAKS for each in steps),
    }
    return render(
        request, "breaks", 200, execution=records.execution_line(row), steps=steps, stale=stale, **paging
    )


@router.get("/executions")
def history(request: Request, desk: AtDesk, wanted: Filtered) -> Response:
    return render(
        request, "executions", lines=records.executions(desk, wanted), wanted=wanted, statuses=Status
    )


@router.get("/runs")
def runs(request: Request, desk: AtDesk, wanted: Filtered) -> Response:
    return render(request, "runs", lines=records.runs(desk, wanted), wanted=wanted, statuses=State)


@router.get("/reconciliations")
def reconciliations(request: Request, desk: AtDesk, wanted: Filtered) -> Response:
    return render(
        request, "reconciliations", lines=records.reconciliations(desk, wanted), wanted=wanted, statuses=()
    )


@router.get("/audit")
def audit(request: Request, desk: AtDesk, wanted: Filtered) -> Response:
    return render(request, "audit", lines=records.trail(desk, wanted), wanted=wanted, statuses=())
