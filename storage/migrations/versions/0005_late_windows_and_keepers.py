"""Windows of late images, the daemon that keeps each stream, and the bundle of label results."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

RowId = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    op.add_column(
        "windows", sa.Column("late", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "keepers",
        sa.Column("stream_id", RowId, sa.ForeignKey("streams.id"), primary_key=True),
        sa.Column("daemon", sa.Text, nullable=False),
    )
    op.add_column("label_results", sa.Column("bundle", sa.Text, nullable=False, server_default=""))
    op.execute(
        "UPDATE label_results SET bundle = COALESCE((SELECT bundle FROM windows WHERE id = "
        "(SELECT MAX(window_id) FROM labels WHERE stream_id = label_results.stream_id)), '')"
    )
