"""Windows' figures by class, each image's likeliest other class, and streams' baselines."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

RowId = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def upgrade() -> None:
    figures = ("balanced_accuracy", "macro_f1", "reference_at_mix", "distance", "unfamiliar_share")
    for column in (
        sa.Column("confusion", sa.JSON, nullable=False, server_default="{}"),
        *(sa.Column(name, sa.Double) for name in figures),
        sa.Column("own_error", sa.Double, nullable=False, server_default="0"),
        sa.Column("top1_tracks_accuracy", sa.Boolean, nullable=False, server_default=sa.true()),
    ):
        op.add_column("windows", column)
    for table in ("images", "thumbnails", "labels"):
        op.add_column(table, sa.Column("other_class", sa.Text))
        op.add_column(table, sa.Column("other_probability", sa.Double))
    op.create_table(
        "baselines",
        sa.Column("stream_id", RowId, sa.ForeignKey("streams.id"), primary_key=True),
        sa.Column("bundle", sa.Text, primary_key=True),
        sa.Column("learnt", sa.JSON, nullable=False),
    )
