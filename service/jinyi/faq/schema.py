"""The tables. A change here needs a new file in migrations/versions."""

import sqlalchemy as sa

metadata = sa.MetaData()

faqs = sa.Table(
    "jinyi_faqs",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("generation", sa.Text, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("entries", sa.Integer, nullable=False),
    sa.Column("phrasings", sa.Integer, nullable=False),
    sa.Column("next_position", sa.Integer, nullable=False),
)

entries = sa.Table(
    "jinyi_entries",
    metadata,
    sa.Column("faq", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, nullable=False),
    sa.Column("revision", sa.Integer, nullable=False),
    # JSON, because PostgreSQL's text cannot hold a NUL. A deleted entry stays as a null until the
    # next upload, which is how other replicas learn of it.
    sa.Column("content", sa.Text),
    sa.Index("jinyi_entries_by_revision", "faq", "revision"),
)

# A cache: any row may be deleted. Rows are written before the entries that need them.
embeddings = sa.Table(
    "jinyi_embeddings",
    metadata,
    sa.Column("faq", sa.Text, primary_key=True),
    sa.Column("text_hash", sa.BigInteger, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("saved_at", sa.Double, nullable=False),
    sa.Column("vector", sa.LargeBinary, nullable=False),
)
