"""Run by Alembic, on the connection and in the transaction that `jinyi.faq.database` opened."""

from alembic import context

# A table of our own, so that the database can be shared with another Alembic user.
context.configure(context.config.attributes["connection"], version_table="jinyi_schema_version")
context.run_migrations()
