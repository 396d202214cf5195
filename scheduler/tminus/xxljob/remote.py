"""remote_handler: a handler whose work an XXL-Job executor does."""

import re
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, get_args

from sqlalchemy import select

from tminus.core.errors import NotYet, Outage, Stopped, TminusError, UsageError
from tminus.core.logs import log
from tminus.schedule.handlers import handler as label
from tminus.schedule.progress import already_done
from tminus.schedule.run import Run
from tminus.store.duties import Outcome, key_of, same_duty
from tminus.store.moving_tables import call
from tminus.store.repository import Repository
from tminus.store.tables import duty
from tminus.store.tables import run as run_table
from tminus.xxljob import calls, registry
from tminus.xxljob.client import FAILURE, SUCCESS, Unreached, ask, says_yes
from tminus.xxljob.following import Following
from tminus.xxljob.routing import Route, choose

PLACEHOLDER = re.compile(r"\{(date|planned_at|account)(?::([^{}]*))?\}")  # other braces stay, as in JSON
_LOOK_SECONDS, _ASK_SECONDS = 0.1, 1


def remote_handler(
    name: str,
    *,
    app: str,
    handler: str,
    parameter: str = "",
    route: Route = "first",
    addresses: Iterable[str] = (),
    job_id: int | None = None,
    **options: Any,
) -> Callable[[Run], None]:
    """Assign the result to a name in a plugin. The `options` are those of @handler."""
    if route not in get_args(Route):
        raise UsageError(f"route must be one of {', '.join(get_args(Route))}, found {route!r}")
    if not all(isinstance(each, str) for each in (app, handler, parameter)) or not (app and handler):
        raise UsageError(f"the remote handler {name!r} needs its app, handler and parameter as text")
    if options.get("shards") or not (job_id is None or (type(job_id) is int and 0 <= job_id < 1 << 31)):
        raise UsageError(
            'a remote handler is sharded by route="sharding_broadcast", and its job_id is a number'
        )
    _check_formats(parameter)
    fixed = [addresses] if isinstance(addresses, str) else addresses
    remote = _Remote(app, handler, parameter, route, sorted(map(registry.checked_address, fixed)), job_id)

    def work(run: Run) -> None:
        _Triggering(remote, run).carry_out()

    return label(name, **options)(work)


def _check_formats(parameter: str) -> None:
    for found in PLACEHOLDER.finditer(parameter):
        if found[2] and ("%" not in found[2] or found[1] == "account"):
            raise UsageError(f"write {found[0]} in Python's way, as in {{date:%Y%m%d}}")


@dataclass(frozen=True)
class _Remote:
    app: str
    handler: str
    parameter: str
    route: Route
    addresses: list[str]
    job_id: int | None


class _Triggering:
    """After a crash it takes up the calls that are out, and does not send them again."""

    def __init__(self, remote: _Remote, run: Run) -> None:
        self._remote, self._run = remote, run
        self._repository: Repository = run.repository
        # An executor queues and kills by this number, so each account has its own.
        own = zlib.crc32(f"{run.name} {run.account}".encode()) >> 1
        self._job_id = remote.job_id if remote.job_id is not None and not run.account else own

    def carry_out(self) -> None:
        run, repository = self._run, self._repository
        if not repository.settings.xxl_job.access_token:
            raise UsageError("a remote handler needs access_token under [xxl_job]")
        if run.options.run_id is None:
            raise UsageError("an executor knows no dry run")
        for unknown in run.parameters.keys() - {"parameter", "account"}:
            raise UsageError(f"a remote handler takes only -p parameter=TEXT, found {unknown!r}")
        run.is_aside = "parameter" in run.parameters
        own = select(duty, run_table.c.failures).where(
            run_table.c.id == run.options.run_id, same_duty(duty, run_table.c)
        )
        owed = repository.db.read(lambda connection: connection.execute(own).one())
        is_extra = run.options.reload or run.is_aside
        self._round, self._errand = owed.failures, str(run.options.run_id) if is_extra else key_of(owed)
        if owed.outcome == Outcome.DONE and not is_extra:
            raise already_done(owed)
        calls.kill_the_unwanted(repository, call.c.job_id == self._job_id)
        for index, total, address in self._to_send():
            self._send(index, total, address)
        for row in (row for row in self._wait() if row.code != SUCCESS):
            shard = f"shard {row.shard_index} of {row.shard_total} " * (row.shard_total > 1)
            raise TminusError(f"{shard}at the executor {row.address}: {row.message or f'code {row.code}'}")

    def _to_send(self) -> list[tuple[int, int, str]]:
        """A retry or a new run leaves out the shards that have succeeded, and so keeps their number."""
        now = self._run.options.run_id, self._round
        earlier = calls.find(self._repository, call.c.errand == self._errand)
        standing = [row for row in earlier if row.code == SUCCESS or (row.run_id, row.round) == now]
        settled = {row.shard_index for row in standing}
        if standing and len(settled) == standing[-1].shard_total:
            return []
        chosen = self._choose()
        total = standing[-1].shard_total if standing else len(chosen)
        return [(index, total, chosen[index % len(chosen)]) for index in range(total) if index not in settled]

    def _choose(self) -> list[str]:
        remote, repository = self._remote, self._repository
        registered = repository.db.read(lambda connection: registry.listed(connection, repository.settings))
        if not (addresses := remote.addresses or registered.get(remote.app)):
            raise NotYet(f"no executor of {remote.app} is registered")

        def passes(address: str, path: str) -> bool | None:
            return says_yes(repository.settings, address, path, jobId=self._job_id)

        used = calls.used_by(repository, self._job_id)
        if not (chosen := choose(remote.route, addresses, self._job_id, used, passes)):
            raise NotYet(
                f"no executor of {remote.app} {'answers' if remote.route == 'failover' else 'is idle'}"
            )
        return chosen

    def _send(self, index: int, total: int, address: str) -> None:
        repository, parameter = self._repository, self._parameter()
        ids = {
            "run_id": self._run.options.run_id,
            "round": self._round,
            "errand": self._errand,
            "job_id": self._job_id,
        }
        row = calls.add(repository, ids | {"shard_index": index, "shard_total": total, "address": address})
        log.info("calling the executor", executor=address, log_id=row.id, parameter=parameter)
        try:
            reply = ask(
                repository.settings,
                address,
                "run",
                jobId=self._job_id,
                executorHandler=self._remote.handler,
                executorParams=parameter,
                executorBlockStrategy="SERIAL_EXECUTION",  # the service blocks and times out
                executorTimeout=0,
                logId=row.id,
                logDateTime=row.sent_ms,
                glueType="BEAN",
                glueSource="",
                glueUpdatetime=0,
                broadcastIndex=index,
                broadcastTotal=total,
            )
            refusal = None if reply.is_success else f"it refused the run: {reply.msg}"
        except Unreached as error:
            refusal = error.problem
        except Outage as error:  # it may be running, and a retry would then run it twice
            log.warning("the executor may have got the call, so its callback is awaited", reason=error)
            return
        if refusal:
            repository.db.write(lambda connection: calls.end(connection, row.id, FAILURE, refusal))

    def _parameter(self) -> str:
        run = self._run
        values = {
            "date": run.business_date,
            "planned_at": run.planned_at.astimezone(run.zone),
            "account": run.account,
        }
        template = run.parameters.get("parameter", self._remote.parameter)
        _check_formats(template)
        return PLACEHOLDER.sub(lambda found: format(values[found[1]] or "", found[2] or ""), template)

    def _wait(self) -> list[Any]:
        repository, asked_at = self._repository, time.monotonic()
        this_round = (call.c.run_id == self._run.options.run_id) & (call.c.round == self._round)
        followed = {row.id: Following(repository, row) for row in calls.find(repository, this_round)}
        while under_way := [row for row in calls.find(repository, this_round) if row.code is None]:
            if repository.stop.wait(_LOOK_SECONDS):
                raise Stopped("stopped by a signal")
            if time.monotonic() - asked_at > _ASK_SECONDS:
                for row in under_way:
                    followed[row.id].look()
                asked_at = time.monotonic()
        for each in followed.values():
            each.finish_log()
        return calls.find(repository, this_round)
