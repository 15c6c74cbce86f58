"""Create the tables of FAQs, entries and embeddings."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "jinyi_faqs",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("generation", sa.Text, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("entries", sa.Integer, nullable=False),
        sa.Column("phrasings", sa.Integer, nullable=False),
        sa.Column("next_position", sa.Integer, nullable=False),
    )
    op.create_table(
        "jinyi_entries",
        sa.Column("faq", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("content", sa.Text),
    )
    op.create_index("jinyi_entries_by_revision", "jinyi_entries", ["faq", "revision"])
    op.create_table(
        "jinyi_embeddings",
        sa.Column("faq", sa.Text, primary_key=True),
        sa.Column("text_hash", sa.BigInteger, primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        sa.Column("saved_at", sa.Double, nullable=False),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
