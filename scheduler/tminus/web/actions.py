"""What the pages' forms do. Each ends by leading to a page."""

from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Form, Response

from tminus.operations import breaks, control, running, steering
from tminus.operations.desk import Subject
from tminus.operations.listed import in_a_child
from tminus.web.inputs import Abandoning, NewCron, Resolving, RunForm, Why
from tminus.web.rendering import go_to
from tminus.web.visitors import AdministeredHandler, AtDesk, OperatedExecution, OperatedHandler, OperatedRun

router = APIRouter()


@router.post("/handlers/{name}/runs")
def trigger(desk: AtDesk, name: OperatedHandler, asked: Annotated[RunForm, Form()]) -> Response:
    queued = running.trigger(desk, asked.order_for(name))
    return go_to(f"/runs/{queued[0]['run_id']}" if len(queued) == 1 else f"/runs?name={quote(name)}")


@router.post("/handlers/{name}/pause")
def pause(desk: AtDesk, name: OperatedHandler, why: Annotated[Why, Form()]) -> Response:
    steering.pause(desk, name, why.reason)
    return go_to(f"/handlers/{name}")


@router.post("/handlers/{name}/resume")
def resume(desk: AtDesk, name: OperatedHandler) -> Response:
    steering.resume(desk, name)
    return go_to(f"/handlers/{name}")


@router.post("/handlers/{name}/schedule")
def set_cron(desk: AtDesk, name: AdministeredHandler, new: Annotated[NewCron, Form()]) -> Response:
    steering.set_cron(desk, name, new.cron, new.reason)
    return go_to(f"/handlers/{name}")


@router.post("/runs/{number}/kill")
def kill(desk: AtDesk, row: OperatedRun, why: Annotated[Why, Form()]) -> Response:
    steering.kill_run(desk, row, why.reason)
    return go_to(f"/runs/{row.id}")


@router.post("/executions/{number}/stop")
def stop(desk: AtDesk, row: OperatedExecution) -> Response:
    control.stop(desk, Subject.of(row), force=False)
    return go_to(f"/executions/{row.job_execution_id}")


@router.post("/executions/{number}/restart")
def restart(desk: AtDesk, row: OperatedExecution) -> Response:
    return go_to(f"/runs/{running.queue_restart(desk, Subject.of(row))[0]['run_id']}")


@router.post("/executions/{number}/abandon")
def abandon(desk: AtDesk, row: OperatedExecution, how: Annotated[Abandoning, Form()]) -> Response:
    in_a_child(desk, control.abandon, Subject.of(row), how.remove_rows, how.reason)
    return go_to(f"/executions/{row.job_execution_id}")


@router.post("/executions/{number}/breaks")
def resolve(desk: AtDesk, row: OperatedExecution, how: Annotated[Resolving, Form()]) -> Response:
    breaks.resolve(desk, breaks.days_of_execution(desk, row), how.ids, how.reason, how.reopen)
    return go_to(f"/executions/{row.job_execution_id}/breaks")
