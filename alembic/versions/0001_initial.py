"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def resource(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("id", sa.String(40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        *columns,
        sa.PrimaryKeyConstraint("id", name=f"pk_{name}"),
    )


def upgrade() -> None:
    resource(
        "keys",
        sa.Column("name", sa.String, nullable=False),
        sa.Column("scopes", sa.JSON, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.UniqueConstraint("digest", name="uq_keys_digest"),
    )
    for name in ("datasets", "mdps"):
        resource(name, sa.Column("name", sa.String, nullable=False), sa.Column("info", sa.JSON, nullable=False))
    resource(
        "models",
        sa.Column("job", sa.String(40)),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("artifact_bytes", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "artifact_chunks",
        sa.Column("model_id", sa.String(40), nullable=False),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("model_id", "position", name="pk_artifact_chunks"),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], name="fk_artifact_chunks_model_id", ondelete="CASCADE"),
    )
