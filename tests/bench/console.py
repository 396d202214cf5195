"""Times the console's pages and lists over a long history, at rest and during a load."""

import argparse
import json
import math
import re
import subprocess
import tempfile
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from tests.bench.data import make_day
from tests.support.databases import SERVERS
from tests.support.sql import connect, query
from tests.support.workspace import TMINUS, copy_shipped_plugins, environment, wait_until

_HANDLERS, _ACCOUNTS, _TARGET_MS = 50, 10, 200
_NIGHT = _HANDLERS * _ACCOUNTS
_PLUGIN = f"""
from tminus import handler
for n in range({_HANDLERS}):
    label = handler(f"h{{n}}", cron="0 0 2 * * ?", zone="UTC", accounts=list("0123456789"))
    globals()[f"h{{n}}"] = label(lambda run: None)
"""
_COUNTS = {
    f"{name}_count": "1000" if name[0] in "rw" else "0"
    for name in ("read", "written", "duplicates", "filtered")
}
_ENDED = dict.fromkeys(("create_time", "start_time", "end_time"), "moment") | {
    "status": "state",
    "exit_code": "state",
}
_OF_JOB = {"job_instance_id": "id", "job_name": "name", "job_key": "'' || id"}
_DUTY = {
    "name": "name",
    "slot": "slot",
    "member": "'account=' || account",
    "business_date": "day",
    "planned_at": "moment",
}
_TABLES = {
    "BATCH_JOB_INSTANCE": _OF_JOB,
    "BATCH_JOB_EXECUTION": {"job_execution_id": "id", "job_instance_id": "id", **_ENDED},
    "BATCH_JOB_EXECUTION_CONTEXT": {"job_execution_id": "id", "short_context": "'{}'"},
    "BATCH_STEP_EXECUTION": {"step_execution_id": "id", "job_execution_id": "id", "version": "0", **_ENDED}
    | {"step_name": "'load'", **{f"{name}_count": "0" for name in ("read", "write", "commit", "rollback")}},
    "BATCH_STEP_EXECUTION_CONTEXT": {"step_execution_id": "id", "short_context": "'{}'"},
    "tminus_instance": _OF_JOB
    | {
        "business_date": "day",
        "parameters": "'{}'",
        "state": "state",
        "job_execution_id": "id",
        "epoch": "1",
    },
    "tminus_execution": dict.fromkeys(("job_execution_id", "job_instance_id", "run_id"), "id")
    | {"purpose": "'load'", "host": "'h'", "requested_by": "'schedule'", "name": "name", "day": "day"}
    | _COUNTS
    | {"rejected_count": "0"},
    "tminus_duty": _DUTY
    | {"outcome": "CASE state WHEN 'FAILED' THEN 'OPEN' ELSE 'DONE' END", "needs": "'[]'"}
    | {"is_fired": "true", "is_late": "false"},
    "tminus_run": _DUTY
    | {
        "id": "id",
        "fire": "slot",
        "requested_by": "'schedule'",
        "state": "state",
        "is_served": "true",
        "is_once": "true",
    }
    | {"request": f"'{json.dumps({'parameters': {}, 'reload': False, 'reason': None, 'force': False})}'"}
    | dict.fromkeys(("attempts", "failures", "crashes", "waits"), "0")
    | dict.fromkeys(("started_at", "ended_at"), "moment"),
    "tminus_log": {"id": "id", "run_id": "id", "job_execution_id": "id", "logged_at": "CURRENT_TIMESTAMP"}
    | {"event": """'{"event": "done", "level": "info", "timestamp": "2027-01-01T00:00:00Z"}'"""},
}
_SERIALS = {
    f"BATCH_{name.upper()}": f"{name}_id" for name in ("job_instance", "job_execution", "step_execution")
}
_SERIALS |= {"tminus_run": "id", "tminus_log": "id"}


def make_up_history(url, count, last):
    """One execution in 20,011 has failed."""
    first, is_sqlite = last - timedelta((count - 1) // _NIGHT), url.startswith("sqlite")
    day = (
        f"date('{first}', ((i - 1) / {_NIGHT}) || ' days')"
        if is_sqlite
        else f"DATE '{first}' + (i - 1) / {_NIGHT}"
    )
    moment = f"{day} || ' 02:00:00.000000'" if is_sqlite else f"{day} + TIME '02:00'"
    with connect(url) as connection:
        run = connection.connection.cursor().execute
        run(f"""CREATE TEMPORARY TABLE made AS
            WITH RECURSIVE numbers(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < {count})
            SELECT i AS id, 'h' || ((i - 1) / {_ACCOUNTS} % {_HANDLERS}) AS name,
                i % {_ACCOUNTS} AS account, {day} AS day,
                CAST({day} AS TEXT) AS slot, {moment} AS moment,
                CASE i % 20011 WHEN 0 THEN 'FAILED' ELSE 'COMPLETED' END AS state FROM numbers""")
        if not is_sqlite:
            run("SET session_replication_role = replica")  # the foreign keys would take minutes
        for table, columns in _TABLES.items():
            run(f"INSERT INTO {table} ({', '.join(columns)}) SELECT {', '.join(columns.values())} FROM made")
            if not is_sqlite and (serial := _SERIALS.get(table)):
                run(f"SELECT setval(pg_get_serial_sequence('{table.lower()}', '{serial}'), {count})")
        if not is_sqlite:
            run("ANALYZE")


def paths(count, last):
    lists = [
        f"/{kind}{filters}"
        for kind in ("executions", "runs")
        for filters in (
            "",
            "?name=h1",
            "?status=FAILED",
            "?name=h1&status=FAILED",
            f"?date={last - timedelta(9)}",
        )
    ]
    number = count // _NIGHT // 2 * _NIGHT + _ACCOUNTS + 1  # one of h1
    both = [*lists, f"/executions?before={count // 2}", "/handlers/h1", f"/handlers/h1/dates/{last}"]
    both += [f"/runs/{number}", f"/executions/{number}", "/reconciliations", "/audit"]
    return ["/", "/metrics", *both, *(f"/api/v1{path}" for path in ("/board", "/handlers", *both))]


def p95(client, path, times):
    found = []
    for _ in range(times + 1):
        began = time.perf_counter()
        client.get(path).raise_for_status()
        found.append((time.perf_counter() - began) * 1000)
    return sorted(found[1:])[math.ceil(0.95 * times) - 1]


def report(title, figures):
    worst = sorted(figures.items(), key=lambda pair: -pair[1])
    verdict = "ok" if worst[0][1] <= _TARGET_MS else "MISSED"
    print(
        f"{title}: {verdict}; the slowest p95: " + ", ".join(f"{path} {ms:.0f} ms" for path, ms in worst[:5]),
        flush=True,
    )


def measure(folder, url, arguments):
    copy_shipped_plugins(folder)
    (folder / "handlers/many.py").write_text(_PLUGIN)
    day, last = make_day(arguments.data or folder, arguments.rows), datetime.now(UTC).date() - timedelta(1)
    settings = environment(
        TMINUS_DATABASE_URL=url, TMINUS_WEB__PORT="0", TMINUS_SOURCES__BANK__URL=day.folder.as_uri()
    )

    def tminus(*words):
        options = {"cwd": folder, "env": settings, "input": "benchmark", "text": True}
        return subprocess.check_output([TMINUS, *words], **options).strip()

    tokens = {}
    for name, pattern in (("all", "*"), ("some", "h1*")):
        tminus("user", "add", name, "--role", "admin", "--on", pattern)
        tokens[name] = {"Authorization": f"Bearer {tminus('user', 'token', name)}"}
    make_up_history(url, arguments.executions, last)
    with (log := folder / "log").open("w") as errors:
        service = subprocess.Popen([TMINUS, "serve"], cwd=folder, env=settings, stderr=errors)
    try:
        address = wait_until(lambda: re.search(r'"url": "(.*?)"', log.read_text()))[1]
        for name, headers in reversed(tokens.items()):
            client = httpx.Client(base_url=address, headers=headers, trust_env=False, timeout=60)
            report(
                f"{name} handlers",
                {path: p95(client, path, 20) for path in paths(arguments.executions, last)},
            )
        [run] = client.post("/api/v1/runs", json={"name": "settlement", "date": str(day.date)}).json()
        wait_until(lambda: client.get(f"/api/v1/runs/{run['run_id']}").json()["executions"])
        report(
            "during a load",
            {path: p95(client, path, 10) for path in ("/", "/executions", f"/runs/{run['run_id']}")},
        )
        print(
            "the load was then", query(url, f"SELECT state FROM tminus_run WHERE id = {run['run_id']}")[0][0]
        )
    finally:
        service.terminate()
        service.wait()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench.console", description=__doc__)
    parser.add_argument("--on", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--executions", type=int, default=1_000_000)
    parser.add_argument("--rows", type=int, default=2_000_000, help="of the load")
    parser.add_argument("--data", type=Path, help="keep the generated files in this folder")
    arguments = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="tminus-bench-") as folder,
        SERVERS[arguments.on](durable=True) if arguments.on in SERVERS else nullcontext() as server,
    ):
        url = server.new_database() if server else f"sqlite:///{folder}/bench.db"
        if server:
            server.execute(f"ALTER ROLE {server.user} SUPERUSER")
        measure(Path(folder), url, arguments)


if __name__ == "__main__":
    main()
