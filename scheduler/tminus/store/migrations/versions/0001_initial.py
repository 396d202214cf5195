"""The first schema. It imports nothing of tminus, so that it stays as it is when the tables change."""

from typing import Any

import sqlalchemy as sa
from alembic import context, op
from sqlalchemy import JSON, BigInteger, Boolean, Date, Index, Integer, String, Text, UniqueConstraint
from sqlalchemy.dialects import mysql

revision = "0001"
down_revision = None

_ID = BigInteger().with_variant(Integer(), "sqlite")
_TIME = sa.DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
_LONG_TEXT = Text().with_variant(mysql.LONGTEXT(), "mysql")
_MYSQL: dict[str, Any] = {
    "mysql_engine": "InnoDB",
    "mysql_charset": "utf8mb4",
    "mysql_collate": "utf8mb4_bin",
}
_COUNTS = {f"{name}_count": BigInteger for name in ("read", "written", "duplicates", "filtered", "rejected")}
_DAYS_VIEW = f"""\
CREATE VIEW tminus_days AS
SELECT i.job_name, i.business_date, i.parameters, i.job_instance_id, i.job_execution_id,
  CASE WHEN i.state = 'COMPLETED' AND SUM(c.rejected_count - c.dismissed_count) > 0
    THEN 'COMPLETED WITH REJECTS' ELSE i.state END AS state,
  {", ".join(f"COALESCE(SUM(c.{column}), 0) AS {column}" for column in _COUNTS)},
  COALESCE(SUM(c.rejected_count - c.dismissed_count), 0) AS open_rejects
FROM tminus_instance i
LEFT JOIN tminus_checkpoint c ON c.job_name = i.job_name AND c.job_key = i.job_key AND c.state = 'live'
GROUP BY i.job_name, i.business_date, i.parameters, i.job_instance_id, i.job_execution_id, i.state"""


def upgrade() -> None:
    _beside_data()
    if prefix := context.config.attributes["prefix"]:
        _in_repository()
        _scheduler()
        _reconciliation()
        _access()
        _broker()
        _moving_in()
        _spring_batch(prefix)
        op.execute(_DAYS_VIEW)


def _beside_data() -> None:
    op.create_table("tminus_receipt", *_key(id=String(32)), *_required(content=String(32)), **_MYSQL)
    op.create_table(
        "tminus_checkpoint",
        *_key(id=String(32)),
        *_required(job_name=String(100), job_key=String(32), step_name=String(100), edition=Integer),
        *_required(state=String(10), instance=JSON, database_name=String(100), target=Text),
        *_required(scope=JSON, holder=String(32), epoch=BigInteger, definition=String(32)),
        *_required(version=BigInteger, lap=Integer),
        *_optional(position=JSON, carried=_LONG_TEXT),
        *_required(tally=JSON, **_COUNTS, dismissed_count=BigInteger),
        Index("tminus_checkpoint_instance", "job_name", "job_key"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_file",
        _serial("id"),
        *_required(checkpoint_id=String(32), name=String(1000), size=BigInteger, sha256=String(64)),
        *_required(layout=JSON, lap=Integer),
        *_optional(claim=String(32), live=Boolean),
        UniqueConstraint("claim", "live", name="tminus_file_claim"),
        Index("tminus_file_checkpoint", "checkpoint_id"),
        Index("tminus_file_size", "size"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_reject",
        _serial("id"),
        *_required(checkpoint_id=String(32), file_name=String(1000), line=BigInteger),
        *_optional(column_name=String(200)),
        *_required(reason=Text, raw=_LONG_TEXT),
        *_optional(masked=_LONG_TEXT),
        *_required(state=String(10)),
        *_optional(mended=_LONG_TEXT, note=Text, closed_by=String(200), closed_at=_TIME),
        Index("tminus_reject_checkpoint", "checkpoint_id", "id"),
        sqlite_autoincrement=True,
        **_MYSQL,
    )
    op.create_table(
        "tminus_stage",
        *_key(checkpoint_id=String(32), chunk=BigInteger, part=Integer),
        *_required(data=sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql")),
        **_MYSQL,
    )


def _in_repository() -> None:
    op.create_table(
        "tminus_owner",
        *_key(token=String(32)),
        *_required(host=String(255), pid=Integer, pid_space=String(100), lock_file=Text),
        *_required(expires_ms=BigInteger),
        *_optional(role=String(10), details=JSON),
        **_MYSQL,
    )
    op.create_table("tminus_seat", *_key(source=String(100), owner=String(32)), **_MYSQL)
    op.create_table(
        "tminus_run",
        _serial("id"),
        *_required(name=String(100), fire=String(40), slot=String(32), member=String(100)),
        *_optional(business_date=Date),
        *_required(planned_at=_TIME, requested_by=String(200), request=JSON, state=String(12)),
        *_optional(owner=String(32)),
        *_required(attempts=Integer, failures=Integer, crashes=Integer, waits=Integer),
        *_required(is_served=Boolean, is_once=Boolean),
        *_optional(
            not_before=_TIME, give_up_at=_TIME, timeout_at=_TIME, cut_state=String(12), cut_reason=Text
        ),
        *_optional(started_at=_TIME, ended_at=_TIME, message=Text),
        UniqueConstraint("name", "fire", "member", name="tminus_run_fire"),
        Index("tminus_run_duty", "name", "slot", "member"),
        Index("tminus_run_queue", "not_before", "id"),
        Index("tminus_run_date", "business_date", "name"),
        Index("tminus_run_state", "state", "id"),
        Index("tminus_run_name", "name", "id"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_instance",
        *_key(job_instance_id=BigInteger),
        *_required(job_name=String(100), job_key=String(32)),
        *_optional(business_date=Date),
        *_required(parameters=Text, state=String(12)),
        *_optional(job_execution_id=BigInteger),
        *_required(epoch=BigInteger),
        UniqueConstraint("job_name", "job_key", name="tminus_instance_key"),
        Index("tminus_instance_date", "job_name", "business_date"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_execution",
        *_key(job_execution_id=BigInteger),
        *_required(job_instance_id=BigInteger),
        *_optional(run_id=BigInteger),
        *_required(purpose=String(10)),
        *_optional(owner=String(32)),
        *_required(host=String(255), requested_by=String(200)),
        *_optional(reason=Text),
        *_required(**_COUNTS),
        *_required(name=String(100)),
        *_optional(day=Date, flow=JSON),
        Index("tminus_execution_name", "name", "job_execution_id"),
        Index("tminus_execution_day", "day", "name"),
        Index("tminus_execution_rejected", "rejected_count"),
        Index("tminus_execution_instance", "job_instance_id"),
        Index("tminus_execution_run", "run_id"),
        Index("tminus_execution_owner", "owner"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_fetch",
        _serial("id"),
        *_required(job_execution_id=BigInteger, source=String(100), pattern=String(1000), ordinal=Integer),
        *_required(name=String(1000), size=BigInteger),
        *_optional(stamp=String(50), sha256=String(64), path=Text),
        *_required(by_hand=Boolean, faulty=Boolean),
        *_optional(watch=JSON),
        Index("tminus_fetch_execution", "job_execution_id", "ordinal"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_log",
        _serial("id"),
        *_optional(run_id=BigInteger, job_execution_id=BigInteger),
        *_required(logged_at=_TIME, event=JSON),
        Index("tminus_log_run", "run_id"),
        Index("tminus_log_execution", "job_execution_id"),
        **_MYSQL,
    )


def _scheduler() -> None:
    op.create_table(
        "tminus_handler",
        *_key(name=String(100)),
        *_required(schedule=_LONG_TEXT, known_since=_TIME, fired_until=_TIME),
        *_optional(next_fire=_TIME, gone_at=_TIME, pause=Text, own_cron=String(200), own_cron_note=Text),
        Index("tminus_handler_next", "next_fire"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_duty",
        *_key(name=String(100), slot=String(32), member=String(100)),
        *_optional(business_date=Date),
        *_required(planned_at=_TIME, outcome=String(10), is_fired=Boolean),
        *_optional(due_by=_TIME),
        *_required(is_late=Boolean, needs=JSON),
        *_optional(stale=Text, stale_at=_TIME),
        Index("tminus_duty_date", "business_date", "name"),
        Index("tminus_duty_outcome", "name", "outcome"),
        Index("tminus_duty_due", "due_by"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_alert",
        _serial("id"),
        *_required(topic=String(200), kind=String(12), title=Text, details=JSON, is_open=Boolean),
        *_required(created_at=_TIME),
        *_optional(not_before=_TIME),
        *_required(attempts=Integer, sent_to=JSON),
        *_optional(error=Text),
        Index("tminus_alert_topic", "topic"),
        Index("tminus_alert_open", "is_open"),
        Index("tminus_alert_queue", "not_before"),
        **_MYSQL,
    )


def _moving_in() -> None:
    op.create_table(
        "tminus_executor", *_key(app=String(100), address=String(255)), *_required(seen_at=_TIME), **_MYSQL
    )
    op.create_table(
        "tminus_call",
        *_key(id=BigInteger),
        *_required(
            run_id=BigInteger,
            errand=String(32),
            round=Integer,
            job_id=Integer,
            shard_index=Integer,
            shard_total=Integer,
        ),
        *_required(address=String(255), sent_ms=BigInteger, next_line=Integer),
        *_optional(code=Integer, message=Text),
        Index("tminus_call_run", "run_id"),
        Index("tminus_call_errand", "errand"),
        Index("tminus_call_job", "job_id", "id"),
        Index("tminus_call_code", "code"),
        **_MYSQL,
    )
    op.create_table("tminus_import", *_key(id=String(32)), **_MYSQL)


def _broker() -> None:
    op.create_table(
        "tminus_offer",
        *_key(step_execution_id=BigInteger),
        *_required(owner=String(32), brief=_LONG_TEXT, lanes=Integer, is_open=Boolean),
        **_MYSQL,
    )
    op.create_table(
        "tminus_share",
        *_key(step_execution_id=BigInteger, ordinal=Integer),
        *_required(part=_LONG_TEXT, losses=Integer),
        *_optional(holder=String(32), ended=_LONG_TEXT),
        Index("tminus_share_holder", "step_execution_id", "holder", "ordinal"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_message",
        _serial("id"),
        *_required(message_id=String(32), exchange=String(100), routing_key=String(255)),
        *_required(body=_LONG_TEXT, is_reply=Boolean),
        *_optional(correlation_id=String(255), awaits=JSON),
        Index("tminus_message_reply", "is_reply", "id"),
        **_MYSQL,
    )


def _access() -> None:
    op.create_table("tminus_user", *_key(name=String(100)), *_required(password_hash=String(200)), **_MYSQL)
    op.create_table(
        "tminus_grant",
        *_key(user_name=String(100), pattern=String(100)),
        *_required(role=String(10)),
        **_MYSQL,
    )
    op.create_table(
        "tminus_token",
        *_key(id=String(12)),
        *_required(sha256=String(64), user_name=String(100), kind=String(10), label=String(200)),
        *_required(created_at=_TIME, expires_at=_TIME),
        Index("tminus_token_user", "user_name"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_audit",
        _serial("id"),
        *_required(done_at=_TIME, done_by=String(200), action=String(20)),
        *_optional(name=String(100), business_date=Date),
        *_required(detail=Text),
        Index("tminus_audit_name", "name", "id"),
        Index("tminus_audit_date", "business_date"),
        **_MYSQL,
    )


def _reconciliation() -> None:
    amount = sa.Numeric(30, 8).with_variant(Text(), "sqlite")
    half = {"date": Date, "rows": BigInteger, "currency": Text, "amount": amount, "fee": amount}
    half |= {"status": Text, "time": _TIME}
    resolution = {"resolved_by": String(200), "resolved_at": _TIME, "note": Text}
    op.create_table(
        "tminus_series",
        *_key(series=String(32)),
        *_required(job_name=String(100), step_name=String(100), parameters=Text),
        *_optional(sensitive=JSON),
        **_MYSQL,
    )
    op.create_table(
        "tminus_reconciled",
        *_key(series=String(32), business_date=Date),
        *_required(job_instance_id=BigInteger, summary=JSON),
        *_optional(report=Text),
        Index("tminus_reconciled_instance", "job_instance_id"),
        Index("tminus_reconciled_date", "business_date"),
        **_MYSQL,
    )
    op.create_table(
        "tminus_break",
        _serial("id"),
        *_required(series=String(32), job_name=String(100), business_date=Date, break_id=String(16)),
        *_required(**{"class": String(24)}, is_break=Boolean),
        *_optional(differences=String(40), match_key=Text),
        *_optional(**{f"{side}_{name}": half[name] for side in ("statement", "ledger") for name in half}),
        *_optional(statement_file=Text, statement_line=BigInteger, **resolution, lone_key=String(32)),
        *_required(is_edge=Boolean, ordinal=Integer),
        Index("tminus_break_date", "series", "business_date"),
        Index("tminus_break_open", "resolved_at", "is_break", "business_date"),
        Index("tminus_break_lone", "lone_key"),
        Index("tminus_break_id", "break_id"),
        **_MYSQL,
    )
    op.create_table("tminus_resolution", *_key(break_id=String(16)), *_optional(**resolution), **_MYSQL)


def _spring_batch(prefix: str) -> None:
    def name(table: str) -> str:
        return sa.quoted_name(prefix + table, quote=False)

    def reference(parent: str) -> sa.ForeignKeyConstraint:
        column = f"{parent.lower()}_id"
        table = sa.Table(name(parent), sa.MetaData(), sa.Column(column, BigInteger))
        return sa.ForeignKeyConstraint([column], [table.c[column]])

    def progress() -> list[sa.Column[Any]]:
        return [
            *_required(create_time=_TIME),
            *_optional(start_time=_TIME, end_time=_TIME, status=String(10), exit_code=String(2500)),
            *_optional(exit_message=String(2500), last_updated=_TIME),
        ]

    op.create_table(name("TMINUS"), *_key(unused=BigInteger), **_MYSQL)
    op.create_table(
        name("JOB_INSTANCE"),
        _serial("job_instance_id"),
        *_optional(version=BigInteger),
        *_required(job_name=String(100), job_key=String(32)),
        UniqueConstraint("job_name", "job_key", name=f"{prefix.lower()}job_instance_key"),
        **_MYSQL,
    )
    op.create_table(
        name("JOB_EXECUTION"),
        _serial("job_execution_id"),
        *_optional(version=BigInteger),
        *_required(job_instance_id=BigInteger),
        *progress(),
        reference("JOB_INSTANCE"),
        Index(f"{prefix.lower()}job_execution_instance", "job_instance_id"),
        Index(f"{prefix.lower()}job_execution_status", "status", "job_execution_id"),
        **_MYSQL,
    )
    op.create_table(
        name("JOB_EXECUTION_PARAMS"),
        *_required(job_execution_id=BigInteger, parameter_name=String(100), parameter_type=String(100)),
        *_optional(parameter_value=String(2500)),
        *_required(identifying=sa.CHAR(1)),
        reference("JOB_EXECUTION"),
        Index(f"{prefix.lower()}params_execution", "job_execution_id"),
        **_MYSQL,
    )
    counts = ("commit", "read", "filter", "write", "read_skip", "write_skip", "process_skip", "rollback")
    op.create_table(
        name("STEP_EXECUTION"),
        _serial("step_execution_id"),
        *_required(version=BigInteger, step_name=String(100), job_execution_id=BigInteger),
        *progress(),
        *_optional(**{f"{count}_count": BigInteger for count in counts}),
        reference("JOB_EXECUTION"),
        Index(f"{prefix.lower()}step_execution_job", "job_execution_id"),
        **_MYSQL,
    )
    for parent in ("JOB_EXECUTION", "STEP_EXECUTION"):
        op.create_table(
            name(f"{parent}_CONTEXT"),
            *_key(**{f"{parent.lower()}_id": BigInteger}),
            *_required(short_context=String(2500)),
            *_optional(serialized_context=_LONG_TEXT),
            reference(parent),
            **_MYSQL,
        )


def _serial(name: str) -> sa.Column[int]:
    return sa.Column(name, _ID, primary_key=True)


def _key(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in types.items()]


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]
