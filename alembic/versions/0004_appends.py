"""Datasets that share stored files, and jobs that ask an earlier one's question again."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("family", sa.String(40), nullable=False, server_default=""))
    op.add_column("datasets", sa.Column("earlier_keys", sa.JSON(), nullable=False, server_default="[]"))
    op.execute("UPDATE datasets SET family = id")
    op.create_index("ix_datasets_family", "datasets", ["family"])
    op.add_column("jobs", sa.Column("rerun", sa.JSON(), nullable=True))
