"""Alembic's entry point; `schema.migrate` passes in the connection."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="tminus_version")
with context.begin_transaction():
    context.run_migrations()
