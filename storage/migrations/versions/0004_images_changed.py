"""Whether a window's images can be told from the reference images."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column(
        "windows",
        sa.Column("images_changed", sa.Boolean, nullable=False, server_default=sa.false()),
    )
