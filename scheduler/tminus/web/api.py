"""/api/v1. A function's docstring is its description in OpenAPI."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from threading import Semaphore
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Response, UploadFile
from fastapi.responses import FileResponse
from starlette.background import BackgroundTask

from tminus.core.errors import Refused
from tminus.core.logs import printable
from tminus.files.packing.scratch import scratch_folder
from tminus.operations import (
    board,
    breaks,
    control,
    details,
    handlers,
    overview,
    records,
    rejects,
    running,
    steering,
)
from tminus.operations.access import Role
from tminus.operations.desk import Desk, Subject
from tminus.operations.listed import in_a_child
from tminus.web.inputs import (
    Abandoning,
    Count,
    Day,
    Dismissing,
    Filtered,
    MaybeDay,
    NewCronBody,
    Resolving,
    RunBody,
    Stopping,
    Text,
    Why,
    Word,
)
from tminus.web.rendering import JsonResponse
from tminus.web.visitors import (
    AdministeredHandler,
    AtDesk,
    LoginFirst,
    OperatedExecution,
    OperatedHandler,
    OperatedRun,
    SeenExecution,
    SeenHandler,
    SeenRun,
)

PREFIX = "/api/v1"
router = APIRouter(prefix=PREFIX, responses={"4XX": {"description": 'The cause, as {"error": "..."}'}})
_Limit = Annotated[int, Query(ge=1, le=5000)]
_ACCEPTED = 202
_MOST_DRY_RUNS = 2  # each is a process, and they do not wait in the queue
_dry_runs = Semaphore(_MOST_DRY_RUNS)


@router.get("/board")
def get_board(desk: AtDesk, until: MaybeDay = None, page: Count = 0) -> Response:
    """Handlers by business date, and what needs a person."""
    return JsonResponse(board.board(desk, until, page))


@router.get("/status")
def get_status(desk: AtDesk, name: Word = None, limit: _Limit = 20) -> Response:
    """What `tminus status --json` prints. It needs a role on all handlers."""
    return JsonResponse(overview.status(desk, name, limit))


@router.get("/handlers")
def list_handlers(desk: AtDesk) -> Response:
    return JsonResponse(handlers.listed(desk))


@router.get("/handlers/{name}")
def get_handler(desk: AtDesk, name: SeenHandler) -> Response:
    return JsonResponse(handlers.page(desk, name))


@router.get("/handlers/{name}/dates/{date}")
def get_date(desk: AtDesk, name: SeenHandler, date: Day) -> Response:
    return JsonResponse(handlers.day(desk, name, date))


@router.post("/handlers/{name}/pause")
def pause(desk: AtDesk, name: OperatedHandler, why: Why | None = None) -> Response:
    steering.pause(desk, name, why.reason if why else None)
    return get_handler(desk, name)


@router.post("/handlers/{name}/resume")
def resume(desk: AtDesk, name: OperatedHandler) -> Response:
    steering.resume(desk, name)
    return get_handler(desk, name)


@router.put("/handlers/{name}/schedule")
def set_schedule(desk: AtDesk, name: AdministeredHandler, new: NewCronBody) -> Response:
    """Overrides the code's cron; null puts it back."""
    steering.set_cron(desk, name, new.cron, new.reason)
    return get_handler(desk, name)


@router.post("/plans")
def plan(desk: AtDesk, asked: RunBody) -> Response:
    """What the same body would do to each date if sent to /runs. It changes nothing."""
    return JsonResponse(handlers.plan(desk, asked.as_order()))


@router.post("/dry-runs")
def dry_run(desk: AtDesk, asked: RunBody) -> Response:
    """Fetches, parses and checks each date, and answers when it is done. It changes nothing."""
    desk.access.require(asked.name, Role.OPERATOR)
    timeout = desk.handler(asked.name).schedule.timeout
    if not _dry_runs.acquire(blocking=False):
        raise Refused(f"{_MOST_DRY_RUNS} dry runs are under way; ask again when one has ended")
    try:
        desk.record("dry run", asked.name, None, asked.date, asked.first, asked.last, asked.at)
        return JsonResponse(in_a_child(desk, running.dry_run, asked.as_order(), seconds=timeout))
    finally:
        _dry_runs.release()


@router.post("/runs", status_code=_ACCEPTED)
def trigger(desk: AtDesk, asked: RunBody) -> Response:
    """Queues a run for each date and account."""
    desk.access.require(asked.name, Role.OPERATOR)
    return JsonResponse(running.trigger(desk, asked.as_order()), _ACCEPTED)


@router.get("/runs")
def list_runs(desk: AtDesk, wanted: Filtered) -> Response:
    return JsonResponse(records.runs_of_a_known_name(desk, wanted))


@router.get("/runs/{number}")
def get_run(desk: AtDesk, row: SeenRun) -> Response:
    return JsonResponse(details.of_run(desk, row))


@router.get("/runs/{number}/log")
def get_run_log(desk: AtDesk, row: SeenRun) -> Response:
    return JsonResponse(details.run_log(desk, row))


@router.post("/runs/{number}/kill")
def kill(desk: AtDesk, row: OperatedRun, why: Why | None = None) -> Response:
    steering.kill_run(desk, row, why.reason if why else None)
    return get_run(desk, details.find_run(desk, row.id))


@router.get("/executions")
def list_executions(desk: AtDesk, wanted: Filtered) -> Response:
    return JsonResponse(records.executions(desk, wanted))


@router.get("/executions/{number}")
def get_execution(desk: AtDesk, row: SeenExecution) -> Response:
    return JsonResponse(details.of_execution(desk, row))


@router.get("/executions/{number}/log")
def get_execution_log(desk: AtDesk, row: SeenExecution) -> Response:
    return JsonResponse(details.execution_log(desk, row))


@router.post("/executions/{number}/stop")
def stop(desk: AtDesk, row: OperatedExecution, how: Stopping | None = None) -> Response:
    return get_execution(desk, control.stop(desk, Subject.of(row), bool(how and how.force))[0])


@router.post("/executions/{number}/restart", status_code=_ACCEPTED)
def restart(desk: AtDesk, row: OperatedExecution) -> Response:
    return JsonResponse(running.queue_restart(desk, Subject.of(row)), _ACCEPTED)


@router.post("/executions/{number}/abandon")
def abandon(desk: AtDesk, row: OperatedExecution, how: Abandoning | None = None) -> Response:
    how = how or Abandoning()
    return JsonResponse(in_a_child(desk, control.abandon, Subject.of(row), how.remove_rows, how.reason)[1])


@router.get("/executions/{number}/rejects")
def list_rejects(
    desk: AtDesk, row: SeenExecution, all: bool = False, skip: Count = 0, limit: _Limit = 100
) -> Response:
    """The open ones, or all, with sensitive values masked."""
    return JsonResponse(details.first_rejects(desk, row, skip, limit, closed_too=all))


@router.post("/executions/{number}/rejects/dismiss")
def dismiss_rejects(desk: AtDesk, row: OperatedExecution, how: Dismissing) -> Response:
    return JsonResponse(in_a_child(desk, rejects.dismiss, Subject.of(row), how.ids, how.reason).as_json())


def apply_rejects(
    desk: AtDesk, row: OperatedExecution, file: UploadFile, reason: Annotated[Text, Form()] = None
) -> Response:
    """Loads the mended rows of a rejects.csv."""
    name, content = printable(file.filename or "the file")[:200], file.file.read()
    return JsonResponse(in_a_child(desk, rejects.apply, Subject.of(row), name, content, reason).as_json())


router.add_api_route(
    "/executions/{number}/rejects/apply", apply_rejects, methods=["POST"], route_class_override=LoginFirst
)


@router.get("/executions/{number}/rejects.csv")
def download_rejects(desk: AtDesk, row: SeenExecution) -> Response:
    """For editing. A viewer's are masked."""
    name = f"rejects_{row.job_execution_id}.csv"
    return _download(desk, name, lambda path: rejects.export_to(desk, row, path))


@router.get("/reconciliations")
def list_reconciliations(desk: AtDesk, wanted: Filtered) -> Response:
    return JsonResponse(records.reconciliations(desk, wanted))


@router.get("/executions/{number}/breaks")
def list_breaks(
    desk: AtDesk, row: SeenExecution, all: bool = False, skip: Count = 0, limit: _Limit = 100
) -> Response:
    """For each Reconcile step, its summary and its open breaks."""
    return JsonResponse(breaks.page(desk, breaks.days_of_execution(desk, row), all, skip, limit))


@router.post("/executions/{number}/breaks")
def resolve_breaks(desk: AtDesk, row: OperatedExecution, how: Resolving) -> Response:
    count = breaks.resolve(desk, breaks.days_of_execution(desk, row), how.ids, how.reason, how.reopen)
    return JsonResponse({"reopened" if how.reopen else "resolved": count})


@router.get("/executions/{number}/report.{ending}")
def download_report(
    desk: AtDesk, row: SeenExecution, ending: Literal["xlsx", "csv"], step: str | None = None
) -> Response:
    days = [day for day in breaks.days_of_execution(desk, row) if step in (None, day.step_name)]
    name = f"{row.job_name}_{row.business_date}.{ending}"
    return _download(desk, name, lambda path: breaks.write_report(desk, days, path))


@router.get("/audit")
def list_audit(desk: AtDesk, wanted: Filtered) -> Response:
    return JsonResponse(records.trail(desk, wanted))


def _download(desk: Desk, name: str, write: Callable[[Path], object]) -> Response:
    """Through a file, so that a slow reader holds no transaction open."""
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder(desk.repository.settings.state_folder("downloads")))
        write(path := folder / name)
        return FileResponse(path, filename=name, background=BackgroundTask(stack.pop_all().close))
