"""The tables that tminus adds to Spring Batch's. Times are UTC."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    Dialect,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.dialects import mysql

from tminus.core.accounting import Counts

ID = BigInteger().with_variant(Integer(), "sqlite")
TIME = DateTime().with_variant(mysql.DATETIME(fsp=6), "mysql")
LONG_TEXT = Text().with_variant(mysql.LONGTEXT(), "mysql")
OPTIONS: dict[str, Any] = {
    "mysql_engine": "InnoDB",
    "mysql_charset": "utf8mb4",
    "mysql_collate": "utf8mb4_bin",
}
COUNT_COLUMNS = {name: f"{name}_count" for name in vars(Counts())}


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Moment(TypeDecorator[datetime]):
    """A TIME that Python sees with its zone."""

    impl = TIME
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value.astimezone(UTC).replace(tzinfo=None) if value and value.tzinfo else value

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


def counts_of(row: Any) -> Counts:
    return Counts(**{name: int(getattr(row, column) or 0) for name, column in COUNT_COLUMNS.items()})


def count_values(counts: Counts) -> dict[str, int]:
    return {column: getattr(counts, name) for name, column in COUNT_COLUMNS.items()}


def _count_columns() -> list[Column[int]]:
    return [Column(column, BigInteger, nullable=False, default=0) for column in COUNT_COLUMNS.values()]


# These stand beside the data, in every database that a job writes to.
beside_data = MetaData()

version = Table("tminus_version", beside_data, Column("version_num", String(32), primary_key=True), **OPTIONS)

checkpoint = Table(
    "tminus_checkpoint",
    beside_data,
    Column("id", String(32), primary_key=True),
    Column("job_name", String(100), nullable=False),
    Column("job_key", String(32), nullable=False),
    Column("step_name", String(100), nullable=False),
    Column("edition", Integer, nullable=False),
    Column("state", String(10), nullable=False),
    Column("instance", JSON, nullable=False),
    Column("database_name", String(100), nullable=False),
    Column("target", Text, nullable=False),
    Column("scope", JSON, nullable=False),
    Column("holder", String(32), nullable=False),
    Column("epoch", BigInteger, nullable=False),
    Column("definition", String(32), nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("lap", Integer, nullable=False),
    Column("position", JSON),
    Column("carried", LONG_TEXT),
    Column("tally", JSON, nullable=False),
    *_count_columns(),
    Column("dismissed_count", BigInteger, nullable=False),
    Index("tminus_checkpoint_instance", "job_name", "job_key"),
    **OPTIONS,
)

loaded_file = Table(
    "tminus_file",
    beside_data,
    Column("id", ID, primary_key=True),
    Column("checkpoint_id", String(32), nullable=False),
    Column("name", String(1000), nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sha256", String(64), nullable=False),
    Column("layout", JSON, nullable=False),
    Column("lap", Integer, nullable=False),
    # Both are NULL where the content may be loaded again; otherwise the index refuses a repeat.
    Column("claim", String(32)),
    Column("live", Boolean),
    UniqueConstraint("claim", "live", name="tminus_file_claim"),
    Index("tminus_file_checkpoint", "checkpoint_id"),
    Index("tminus_file_size", "size"),
    **OPTIONS,
)

reject = Table(
    "tminus_reject",
    beside_data,
    Column("id", ID, primary_key=True),
    Column("checkpoint_id", String(32), nullable=False),
    Column("file_name", String(1000), nullable=False),
    Column("line", BigInteger, nullable=False),
    Column("column_name", String(200)),
    Column("reason", Text, nullable=False),
    Column("raw", LONG_TEXT, nullable=False),
    Column("masked", LONG_TEXT),  # what is shown in its place, if it has sensitive values
    Column("state", String(10), nullable=False, default="open"),
    Column("mended", LONG_TEXT),
    Column("note", Text),
    Column("closed_by", String(200)),
    Column("closed_at", TIME),
    Index("tminus_reject_checkpoint", "checkpoint_id", "id"),
    sqlite_autoincrement=True,
    **OPTIONS,
)

stage = Table(
    "tminus_stage",
    beside_data,
    Column("checkpoint_id", String(32), primary_key=True),
    Column("chunk", BigInteger, primary_key=True, autoincrement=False),
    Column("part", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary().with_variant(mysql.LONGBLOB(), "mysql"), nullable=False),
    **OPTIONS,
)

# A message that a committed chunk has taken from a queue.
receipt = Table(
    "tminus_receipt",
    beside_data,
    Column("id", String(32), primary_key=True),
    Column("content", String(32), nullable=False),
    **OPTIONS,
)

# These stand in the repository alone.
in_repository = MetaData()

owner = Table(
    "tminus_owner",
    in_repository,
    Column("token", String(32), primary_key=True),
    Column("host", String(255), nullable=False),
    Column("pid", Integer, nullable=False),
    Column("pid_space", String(100), nullable=False),
    Column("lock_file", Text, nullable=False),
    Column("expires_ms", BigInteger, nullable=False),
    Column("role", String(10)),
    Column("details", JSON),  # of a service or a worker
    **OPTIONS,
)

# Who is using a source that allows only so many.
seat = Table(
    "tminus_seat",
    in_repository,
    Column("source", String(100), primary_key=True),
    Column("owner", String(32), primary_key=True),
    **OPTIONS,
)

handler = Table(
    "tminus_handler",
    in_repository,
    Column("name", String(100), primary_key=True),
    Column("schedule", LONG_TEXT, nullable=False),  # JSON: the last that could be imported
    Column("known_since", Moment, nullable=False),
    Column("fired_until", Moment, nullable=False),
    Column("next_fire", Moment),
    Column("gone_at", Moment),
    Column("pause", Text),  # who paused it, and why
    Column("own_cron", String(200)),  # a person has set it in place of the code's
    Column("own_cron_note", Text),
    Index("tminus_handler_next", "next_fire"),
    **OPTIONS,
)

# What a handler owes: one row for each date (or planned time) and account (or shard).
duty = Table(
    "tminus_duty",
    in_repository,
    Column("name", String(100), primary_key=True),
    Column("slot", String(32), primary_key=True),
    Column("member", String(100), primary_key=True),
    Column("business_date", Date),
    Column("planned_at", Moment, nullable=False),
    Column("outcome", String(10), nullable=False),
    Column("is_fired", Boolean, nullable=False),
    Column("due_by", Moment),  # NULL once it is closed or late
    Column("is_late", Boolean, nullable=False),
    Column("needs", JSON, nullable=False),  # the handlers that it comes after
    Column("stale", Text),  # why
    Column("stale_at", Moment),
    Index("tminus_duty_date", "business_date", "name"),
    Index("tminus_duty_outcome", "name", "outcome"),
    Index("tminus_duty_due", "due_by"),
    **OPTIONS,
)

run = Table(
    "tminus_run",
    in_repository,
    Column("id", ID, primary_key=True),
    Column("name", String(100), nullable=False),
    Column("fire", String(40), nullable=False),  # unique for each triggering
    Column("slot", String(32), nullable=False),
    Column("member", String(100), nullable=False),
    Column("business_date", Date),
    Column("planned_at", Moment, nullable=False),
    Column("requested_by", String(200), nullable=False),
    Column("request", JSON, nullable=False),
    Column("state", String(12), nullable=False),
    Column("owner", String(32)),
    Column("attempts", Integer, nullable=False, default=0),
    Column("failures", Integer, nullable=False, default=0),
    Column("crashes", Integer, nullable=False, default=0),
    Column("waits", Integer, nullable=False, default=0),
    Column("is_served", Boolean, nullable=False, default=False),  # not in somebody's foreground
    Column("is_once", Boolean, nullable=False, default=False),  # needless once its duty is closed
    Column("not_before", Moment),  # NULL unless it is in the queue
    Column("give_up_at", Moment),
    Column("timeout_at", Moment),
    Column("cut_state", String(12)),  # how it is to end, once its process is killed
    Column("cut_reason", Text),
    Column("started_at", Moment),
    Column("ended_at", Moment),
    Column("message", Text),
    UniqueConstraint("name", "fire", "member", name="tminus_run_fire"),
    Index("tminus_run_duty", "name", "slot", "member"),
    Index("tminus_run_queue", "not_before", "id"),
    Index("tminus_run_date", "business_date", "name"),
    Index("tminus_run_state", "state", "id"),
    Index("tminus_run_name", "name", "id"),
    **OPTIONS,
)

instance = Table(
    "tminus_instance",
    in_repository,
    Column("job_instance_id", BigInteger, primary_key=True, autoincrement=False),
    Column("job_name", String(100), nullable=False),
    Column("job_key", String(32), nullable=False),
    Column("business_date", Date),
    Column("parameters", Text, nullable=False),
    Column("state", String(12), nullable=False),
    Column("job_execution_id", BigInteger),
    Column("epoch", BigInteger, nullable=False),
    UniqueConstraint("job_name", "job_key", name="tminus_instance_key"),
    Index("tminus_instance_date", "job_name", "business_date"),
    **OPTIONS,
)

execution = Table(
    "tminus_execution",
    in_repository,
    Column("job_execution_id", BigInteger, primary_key=True, autoincrement=False),
    Column("job_instance_id", BigInteger, nullable=False),
    Column("run_id", BigInteger),
    Column("purpose", String(10), nullable=False),
    Column("owner", String(32)),  # NULL once it has ended
    Column("host", String(255), nullable=False),
    Column("requested_by", String(200), nullable=False),
    Column("reason", Text),
    *_count_columns(),
    Column("name", String(100), nullable=False),  # its run's, or else its job's; roles go by it
    Column("day", Date),  # its instance's business date
    Column("flow", JSON),  # its outline, if it is more than one step
    Index("tminus_execution_name", "name", "job_execution_id"),
    Index("tminus_execution_day", "day", "name"),
    Index("tminus_execution_rejected", "rejected_count"),
    Index("tminus_execution_instance", "job_instance_id"),
    Index("tminus_execution_run", "run_id"),
    Index("tminus_execution_owner", "owner"),
    **OPTIONS,
)

fetched_file = Table(
    "tminus_fetch",
    in_repository,
    Column("id", ID, primary_key=True),
    Column("job_execution_id", BigInteger, nullable=False),
    Column("source", String(100), nullable=False),
    Column("pattern", String(1000), nullable=False),
    Column("ordinal", Integer, nullable=False),
    Column("name", String(1000), nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("stamp", String(50)),  # size and time at the source
    Column("sha256", String(64)),
    Column("path", Text),
    Column("by_hand", Boolean, nullable=False),
    Column("faulty", Boolean, nullable=False),
    Column("watch", JSON),
    Index("tminus_fetch_execution", "job_execution_id", "ordinal"),
    **OPTIONS,
)

log_line = Table(
    "tminus_log",
    in_repository,
    Column("id", ID, primary_key=True),
    Column("run_id", BigInteger),
    Column("job_execution_id", BigInteger),
    Column("logged_at", Moment, nullable=False, default=now),
    Column("event", JSON, nullable=False),
    Index("tminus_log_run", "run_id"),
    Index("tminus_log_execution", "job_execution_id"),
    **OPTIONS,
)

alert = Table(
    "tminus_alert",
    in_repository,
    Column("id", ID, primary_key=True),
    Column("topic", String(200), nullable=False),
    Column("kind", String(12), nullable=False),
    Column("title", Text, nullable=False),
    Column("details", JSON, nullable=False),
    Column("is_open", Boolean, nullable=False),  # the trouble lasts
    Column("created_at", Moment, nullable=False),
    Column("not_before", Moment),  # NULL once it is sent
    Column("attempts", Integer, nullable=False, default=0),
    Column("sent_to", JSON, nullable=False),  # digests of URLs
    Column("error", Text),
    Index("tminus_alert_topic", "topic"),
    Index("tminus_alert_open", "is_open"),
    Index("tminus_alert_queue", "not_before"),
    **OPTIONS,
)

DAYS_VIEW = "tminus_days"
DAYS_QUERY = f"""\
SELECT i.job_name, i.business_date, i.parameters, i.job_instance_id, i.job_execution_id,
  CASE WHEN i.state = 'COMPLETED' AND SUM(c.rejected_count - c.dismissed_count) > 0
    THEN 'COMPLETED WITH REJECTS' ELSE i.state END AS state,
  {", ".join(f"COALESCE(SUM(c.{column}), 0) AS {column}" for column in COUNT_COLUMNS.values())},
  COALESCE(SUM(c.rejected_count - c.dismissed_count), 0) AS open_rejects
FROM tminus_instance i
LEFT JOIN tminus_checkpoint c ON c.job_name = i.job_name AND c.job_key = i.job_key AND c.state = 'live'
GROUP BY i.job_name, i.business_date, i.parameters, i.job_instance_id, i.job_execution_id, i.state"""
