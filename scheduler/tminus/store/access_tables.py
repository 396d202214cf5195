"""The tables of the console's users, and of the audit trail."""

from sqlalchemy import Column, Date, Index, String, Table, Text

from tminus.store.tables import ID, OPTIONS, Moment, in_repository

user = Table(
    "tminus_user",
    in_repository,
    Column("name", String(100), primary_key=True),
    Column("password_hash", String(200), nullable=False),
    **OPTIONS,
)

grant = Table(
    "tminus_grant",
    in_repository,
    Column("user_name", String(100), primary_key=True),
    Column("pattern", String(100), primary_key=True),
    Column("role", String(10), nullable=False),
    **OPTIONS,
)

# A login or an API token.
token = Table(
    "tminus_token",
    in_repository,
    Column("id", String(12), primary_key=True),
    Column("sha256", String(64), nullable=False),
    Column("user_name", String(100), nullable=False),
    Column("kind", String(10), nullable=False),
    Column("label", String(200), nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Index("tminus_token_user", "user_name"),
    **OPTIONS,
)

audit = Table(
    "tminus_audit",
    in_repository,
    Column("id", ID, primary_key=True),
    Column("done_at", Moment, nullable=False),
    Column("done_by", String(200), nullable=False),
    Column("action", String(20), nullable=False),
    Column("name", String(100)),  # a handler or a job; NULL for what concerns users
    Column("business_date", Date),
    Column("detail", Text, nullable=False),
    Index("tminus_audit_name", "name", "id"),
    Index("tminus_audit_date", "business_date"),
    **OPTIONS,
)
