"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

RowId = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _columns(kind: Any, names: str, *, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _stream_id() -> sa.Column[int]:
    return sa.Column("stream_id", RowId, sa.ForeignKey("streams.id"), nullable=False)


def upgrade() -> None:
    op.create_table(
        "streams",
        sa.Column("id", RowId, primary_key=True),
        *_columns(sa.Text, "model stream backfill_bundle"),
        *_columns(sa.BigInteger, "windows scored unreadable"),
        sa.UniqueConstraint("model", "stream", "backfill_bundle", name="one_history"),
    )
    op.create_table(
        "windows",
        sa.Column("id", RowId, primary_key=True),
        _stream_id(),
        *_columns(sa.Integer, "images unreadable distinct_images"),
        *_columns(sa.Double, "estimated_accuracy lower upper contrastive_accuracy", nullable=True),
        *_columns(sa.Double, "effective_images"),
        *_columns(sa.JSON, "estimates classes"),
        *_columns(sa.Boolean, "out_of_range"),
        *_columns(sa.Text, "estimator bundle folder"),
        *_columns(sa.Double, "reference_accuracy first_image_at last_image_at scored_at"),
    )
    op.create_index("windows_in_scoring_order", "windows", ["stream_id", "id"])
    op.create_index("windows_in_image_order", "windows", ["stream_id", "last_image_at"])
    op.create_table(
        "images",
        sa.Column("window_id", RowId, sa.ForeignKey("windows.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        *_columns(sa.Text, "key"),
        *_columns(sa.Double, "made_at"),
        *_columns(sa.Text, "predicted error", nullable=True),
        *_columns(sa.Double, "confidence probability_correct", nullable=True),
        *_columns(sa.Boolean, "contrastive_hit", nullable=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "ledger",
        _stream_id(),
        *_columns(sa.LargeBinary, "key_hash"),
        *_columns(sa.BigInteger, "stamp digest size recorded_at"),
        *_columns(sa.Boolean, "readable"),
        sa.PrimaryKeyConstraint("stream_id", "key_hash"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "alert_states",
        _stream_id(),
        *_columns(sa.Text, "rule summary"),
        *_columns(sa.Boolean, "firing announced"),
        *_columns(sa.Double, "since", nullable=True),
        *_columns(sa.Integer, "breaches"),
        sa.PrimaryKeyConstraint("stream_id", "rule"),
    )
    op.create_table(
        "notifications",
        sa.Column("id", RowId, primary_key=True),
        _stream_id(),
        *_columns(sa.Text, "channel state"),
        *_columns(sa.JSON, "payload"),
        *_columns(sa.Integer, "attempts"),
        *_columns(sa.Text, "last_error", nullable=True),
    )
    op.create_index("notifications_to_send", "notifications", ["state", "channel", "id"])
