"""Jobs keep the name of their dataset or MDP, which may be deleted before they are."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("source_name", sa.String(), nullable=True))
    for table in ("datasets", "mdps"):
        name = f"(SELECT name FROM {table} WHERE {table}.id = jobs.source)"
        op.execute(f"UPDATE jobs SET source_name = {name} WHERE source_name IS NULL")
