"""The tables for moving in: XXL-Job's executors and the calls to them, and what is imported."""

from sqlalchemy import BigInteger, Column, Index, Integer, String, Table, Text

from tminus.store.tables import OPTIONS, Moment, in_repository

executor = Table(
    "tminus_executor",
    in_repository,
    Column("app", String(100), primary_key=True),
    Column("address", String(255), primary_key=True),
    Column("seen_at", Moment, nullable=False),
    **OPTIONS,
)

# Its id is the protocol's logId.
call = Table(
    "tminus_call",
    in_repository,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("run_id", BigInteger, nullable=False),
    Column("errand", String(32), nullable=False),  # the same for all calls that are to do one piece of work
    Column("round", Integer, nullable=False),  # how often the run had failed before
    Column("job_id", Integer, nullable=False),
    Column("shard_index", Integer, nullable=False),
    Column("shard_total", Integer, nullable=False),
    Column("address", String(255), nullable=False),
    Column("sent_ms", BigInteger, nullable=False),
    Column("next_line", Integer, nullable=False),  # of its log
    Column("code", Integer),  # NULL until it has ended
    Column("message", Text),
    Index("tminus_call_run", "run_id"),
    Index("tminus_call_errand", "errand"),
    Index("tminus_call_job", "job_id", "id"),
    Index("tminus_call_code", "code"),
    **OPTIONS,
)

imported = Table("tminus_import", in_repository, Column("id", String(32), primary_key=True), **OPTIONS)
