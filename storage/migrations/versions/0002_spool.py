"""The spool, counts of images that were left out, and ledger entries that expire."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

RowId = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    for name in ("skipped", "lost"):
        op.add_column("streams", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("ledger", sa.Column("forget_at", sa.BigInteger))
    expiring = sa.text("forget_at IS NOT NULL")
    op.create_index(
        "ledger_to_forget",
        "ledger",
        ["forget_at"],
        sqlite_where=expiring,
        postgresql_where=expiring,
    )
    op.create_table(
        "spool",
        sa.Column("id", RowId, primary_key=True),
        sa.Column("stream_id", RowId, sa.ForeignKey("streams.id"), nullable=False),
        sa.Column("key_hash", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("made_at", sa.Double, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.UniqueConstraint("stream_id", "key_hash", name="spooled_once"),
        sqlite_autoincrement=True,
    )
    op.create_index("spool_in_order", "spool", ["stream_id", "id"])
