"""Databases as XXL-Job and Spring Batch leave them."""

from datetime import datetime

from sqlalchemy import BigInteger, Column, DateTime, MetaData, Table, Text

from tests.support.sql import connect

_JOB = {
    **dict.fromkeys(
        ("author", "alarm_email", "executor_param", "glue_source", "child_jobid", "schedule_conf")
    ),
    **dict.fromkeys(("executor_timeout", "executor_fail_retry_count"), 0),
    **dict.fromkeys(("job_group", "trigger_status"), 1),
    "job_desc": "a job",
    "schedule_type": "NONE",
    "misfire_strategy": "DO_NOTHING",
    "executor_route_strategy": "FIRST",
    "executor_block_strategy": "SERIAL_EXECUTION",
    "executor_handler": "demoJobHandler",
    "glue_type": "BEAN",
}
_COUNTS = ("commit", "read", "filter", "write", "read_skip", "write_skip", "process_skip", "rollback")
JAVA_MAP = "rO0ABXNy" + "A" * 3000
BEGAN = datetime(2026, 1, 3, 2, 30)


def fill(url, tables):
    """Each column's type is that of its values."""
    with connect(url) as connection:
        for name, rows in tables.items():
            kinds = {key: Text for row in rows for key in row}
            for key, value in (pair for row in rows for pair in row.items()):
                kinds[key] = {int: BigInteger, datetime: DateTime}.get(type(value), kinds[key])
            table = Table(name, MetaData(), *(Column(key, kind) for key, kind in kinds.items()), quote=False)
            table.create(connection, checkfirst=True)
            connection.execute(table.insert(), rows)


def xxl_job(url, *jobs):
    groups = [
        {"id": 1, "app_name": "bank", "address_type": 0, "address_list": "http://127.0.0.1:1/"},
        {"id": 2, "app_name": "books", "address_type": 1, "address_list": "http://127.0.0.1:2,nowhere"},
    ]
    fill(
        url,
        {"xxl_job_group": groups, "xxl_job_info": [_JOB | {"id": n} | job for n, job in enumerate(jobs, 1)]},
    )


def spring_batch(url, version, prefix, *executions):
    """Each execution is a status and its parameters, and has an instance of its own."""
    names = ("JOB_INSTANCE", "JOB_EXECUTION", "JOB_EXECUTION_PARAMS", "STEP_EXECUTION")
    tables = {name: [] for name in (*names, "JOB_EXECUTION_CONTEXT", "STEP_EXECUTION_CONTEXT")}
    for number, (status, parameters) in enumerate(executions, 1):
        own, step = {"job_execution_id": number}, {"step_execution_id": number}
        progress = {
            "start_time": BEGAN,
            "end_time": None if status == "STARTED" else BEGAN,
            "last_updated": BEGAN,
        }
        progress |= {"status": status, "exit_code": status.replace("STARTED", "UNKNOWN"), "exit_message": ""}
        tables["JOB_INSTANCE"].append(
            {"job_instance_id": number, "job_name": "payLoad", "job_key": f"key{number}"}
        )
        tables["JOB_EXECUTION"].append(own | progress | {"job_instance_id": number, "create_time": BEGAN})
        tables["JOB_EXECUTION_PARAMS"] += [own | _parameter(version, *pair) for pair in parameters.items()]
        counts = {f"{name}_count": 2 * (name in ("read", "write")) for name in _COUNTS}
        created = {"create_time": BEGAN} if version > 4 else {}
        ended = {"status": "COMPLETED"} if status == "FAILED" else {}  # a later step has failed
        tables["STEP_EXECUTION"].append(
            own | step | progress | counts | created | ended | {"step_name": "load"}
        )
        context = {"short_context": JAVA_MAP[:2492] + " ...", "serialized_context": JAVA_MAP}
        tables["JOB_EXECUTION_CONTEXT"].append(own | context)
        tables["STEP_EXECUTION_CONTEXT"].append(step | context)
    fill(url, {prefix + name: rows for name, rows in tables.items()})


def _parameter(version, name, value):
    if version > 4:
        return {
            "parameter_name": name,
            "parameter_type": "java.lang.String",
            "parameter_value": str(value),
            "identifying": "Y",
        }
    kind = {str: "STRING", int: "LONG", datetime: "DATE"}[type(value)]
    empty = {"string_val": "", "date_val": datetime(1970, 1, 1), "long_val": 0, "double_val": 0}
    return empty | {"key_name": name, "type_cd": kind, f"{kind.lower()}_val": value, "identifying": "Y"}
