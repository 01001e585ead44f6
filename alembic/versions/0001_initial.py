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
    op.create_table(
        "used_tickets",
        sa.Column("id", sa.String(40), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_used_tickets"),
    )
    op.create_table(
        "loose_files",
        sa.Column("key", sa.String(80), nullable=False),
        sa.Column("noted_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("unwanted", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_loose_files"),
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
    job_tables()


def job_tables() -> None:
    resource(
        "jobs",
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("status", sa.String(16), nullable=False, index=True),
        sa.Column("request", sa.JSON, nullable=False),
        sa.Column("idempotency_key", sa.String(255)),
        sa.Column("fingerprint", sa.String(64), nullable=False),
        sa.Column("source", sa.String(40), nullable=False),
        sa.Column("source_model", sa.String(40)),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("worker", sa.String(80)),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("losses", sa.Integer, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True)),
        sa.Column("finished_at", sa.DateTime(timezone=True), index=True),
        sa.Column("progress", sa.JSON, nullable=False),
        sa.Column("model", sa.String(40)),
        sa.Column("error", sa.JSON),
        sa.UniqueConstraint("idempotency_key", name="uq_jobs_idempotency_key"),
    )
    op.create_table(
        "iterations",
        sa.Column("job_id", sa.String(40), nullable=False),
        sa.Column("iteration", sa.Integer, nullable=False),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.Column("samples", sa.BigInteger, nullable=False),
        sa.Column("bellman_residual", sa.Double),
        sa.Column("policy_value", sa.Double),
        sa.Column("true_error", sa.Double),
        sa.PrimaryKeyConstraint("job_id", "iteration", name="pk_iterations"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_iterations_job_id", ondelete="CASCADE"),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.String(80), nullable=False),
        sa.Column("seen_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_workers"),
    )
