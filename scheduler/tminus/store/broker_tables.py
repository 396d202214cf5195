"""The tables of work that is shared among workers, and of messages on their way to the broker."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Index, Integer, String, Table

from tminus.store.tables import ID, LONG_TEXT, OPTIONS, in_repository

# A partitioned step that other workers may help with, for as long as it runs.
offer = Table(
    "tminus_offer",
    in_repository,
    Column("step_execution_id", BigInteger, primary_key=True, autoincrement=False),
    Column("owner", String(32), nullable=False),
    Column("brief", LONG_TEXT, nullable=False),
    Column("lanes", Integer, nullable=False),
    Column("is_open", Boolean, nullable=False),
    **OPTIONS,
)

share = Table(
    "tminus_share",
    in_repository,
    Column("step_execution_id", BigInteger, primary_key=True, autoincrement=False),
    Column("ordinal", Integer, primary_key=True, autoincrement=False),
    Column("part", LONG_TEXT, nullable=False),
    Column("losses", Integer, nullable=False),  # of its holders
    Column("holder", String(32)),
    Column("ended", LONG_TEXT),
    Index("tminus_share_holder", "step_execution_id", "holder", "ordinal"),
    **OPTIONS,
)

message = Table(
    "tminus_message",
    in_repository,
    Column("id", ID, primary_key=True),
    Column("message_id", String(32), nullable=False),
    Column("exchange", String(100), nullable=False),  # without one, the routing key is a queue
    Column("routing_key", String(255), nullable=False),
    Column("body", LONG_TEXT, nullable=False),
    Column("is_reply", Boolean, nullable=False),
    Column("correlation_id", String(255)),
    Column("awaits", JSON),  # the runs that must end before a reply has its body
    Index("tminus_message_reply", "is_reply", "id"),
    **OPTIONS,
)
