"""What images look like, thumbnails, late labels, and retention."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

RowId = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _columns(kind: Any, names: str, *, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names.split()]


def _reference(table: str, *, key: bool = True) -> sa.Column[int]:
    target = sa.ForeignKey(f"{table}s.id")
    return sa.Column(f"{table}_id", RowId, target, primary_key=key, nullable=False)


def _image() -> list[sa.Column[int]]:
    return [_reference("window"), sa.Column("position", sa.Integer, primary_key=True)]


def upgrade() -> None:
    op.add_column("windows", sa.Column("look", sa.JSON, nullable=False, server_default="{}"))
    op.add_column(
        "alert_states", sa.Column("memory", sa.Double, nullable=False, server_default="0")
    )
    op.add_column("alert_states", sa.Column("message", sa.JSON))
    op.create_table(
        "bundles", sa.Column("id", sa.Text, primary_key=True), *_columns(sa.JSON, "classes look")
    )
    op.create_table(
        "thumbnails",
        *_image(),
        *_columns(sa.Text, "key predicted"),
        *_columns(sa.Double, "chance"),
        *_columns(sa.LargeBinary, "data"),
    )
    op.create_table(
        "pruned",
        _reference("stream"),
        sa.Column("kind", sa.Text, primary_key=True),
        *_columns(sa.BigInteger, "window_id"),
    )
    op.create_table(
        "labels",
        *_image(),
        _reference("stream", key=False),
        *_columns(sa.Text, "key predicted"),
        *_columns(sa.Double, "chance"),
        *_columns(sa.Text, "label", nullable=True),
    )
    op.create_index("labels_of_stream", "labels", ["stream_id"])
    op.create_table(
        "samples",
        sa.Column("id", RowId, primary_key=True),
        _reference("stream", key=False),
        *_columns(sa.JSON, "population members"),
    )
    op.create_table("label_results", _reference("stream"), *_columns(sa.JSON, "result"))
