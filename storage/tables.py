"""The schema as it is today. A change here needs a migration and a new `REVISION`."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    text,
    true,
)

REVISION = "0006"

# SQLite numbers rows by itself only for a key that is spelled INTEGER.
RowId = BigInteger().with_variant(Integer, "sqlite")
EXPIRING = text("forget_at IS NOT NULL")

metadata = MetaData()

streams = Table(
    "streams",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("model", Text, nullable=False),
    Column("stream", Text, nullable=False),
    Column("backfill_bundle", Text, nullable=False),
    # Running totals, so that status need not add up every window.
    Column("windows", BigInteger, nullable=False),
    Column("scored", BigInteger, nullable=False),
    Column("unreadable", BigInteger, nullable=False),
    Column("skipped", BigInteger, nullable=False, server_default="0"),
    Column("lost", BigInteger, nullable=False, server_default="0"),
    UniqueConstraint("model", "stream", "backfill_bundle", name="one_history"),
)

keepers = Table(
    "keepers",
    metadata,
    Column("stream_id", ForeignKey("streams.id"), primary_key=True),
    Column("daemon", Text, nullable=False),
)

baselines = Table(
    "baselines",
    metadata,
    Column("stream_id", ForeignKey("streams.id"), primary_key=True),
    Column("bundle", Text, primary_key=True),
    Column("learnt", JSON, nullable=False),
)

windows = Table(
    "windows",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("stream_id", ForeignKey("streams.id"), nullable=False),
    Column("images", Integer, nullable=False),
    Column("unreadable", Integer, nullable=False),
    Column("distinct_images", Integer, nullable=False),
    Column("effective_images", Double, nullable=False),
    Column("estimated_accuracy", Double),
    Column("lower", Double),
    Column("upper", Double),
    Column("contrastive_accuracy", Double),
    Column("estimates", JSON, nullable=False),
    Column("classes", JSON, nullable=False),
    Column("look", JSON, nullable=False, server_default="{}"),
    Column("out_of_range", Boolean, nullable=False),
    Column("images_changed", Boolean, nullable=False, server_default=false()),
    Column("late", Boolean, nullable=False, server_default=false()),
    Column("reference_accuracy", Double, nullable=False),
    Column("estimator", Text, nullable=False),
    Column("bundle", Text, nullable=False),
    Column("folder", Text, nullable=False),
    Column("first_image_at", Double, nullable=False),
    Column("last_image_at", Double, nullable=False),
    Column("scored_at", Double, nullable=False),
    Column("confusion", JSON, nullable=False, server_default="{}"),
    Column("balanced_accuracy", Double),
    Column("macro_f1", Double),
    Column("reference_at_mix", Double),
    Column("distance", Double),
    Column("unfamiliar_share", Double),
    Column("own_error", Double, nullable=False, server_default="0"),
    Column("top1_tracks_accuracy", Boolean, nullable=False, server_default=true()),
    Index("windows_in_scoring_order", "stream_id", "id"),
    Index("windows_in_image_order", "stream_id", "last_image_at"),
)

# Nothing depends on these rows: deleting them never makes an image count again.
images = Table(
    "images",
    metadata,
    Column("window_id", ForeignKey("windows.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("key", Text, nullable=False),
    Column("made_at", Double, nullable=False),
    Column("predicted", Text),
    Column("confidence", Double),
    Column("probability_correct", Double),
    Column("contrastive_hit", Boolean),
    Column("error", Text),
    Column("other_class", Text),
    Column("other_probability", Double),
    sqlite_with_rowid=False,
)

thumbnails = Table(
    "thumbnails",
    metadata,
    Column("window_id", ForeignKey("windows.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("key", Text, nullable=False),
    Column("predicted", Text, nullable=False),
    Column("chance", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Column("other_class", Text),
    Column("other_probability", Double),
)

# How far each stream's rows in the table named by `kind` have been pruned.
pruned = Table(
    "pruned",
    metadata,
    Column("stream_id", ForeignKey("streams.id"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("window_id", BigInteger, nullable=False),
)

bundles = Table(
    "bundles",
    metadata,
    Column("id", Text, primary_key=True),
    Column("classes", JSON, nullable=False),
    Column("look", JSON, nullable=False),
)

labels = Table(
    "labels",
    metadata,
    Column("window_id", ForeignKey("windows.id"), primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("stream_id", ForeignKey("streams.id"), nullable=False),
    Column("key", Text, nullable=False),
    Column("predicted", Text, nullable=False),
    Column("chance", Double, nullable=False),
    Column("label", Text),
    Column("other_class", Text),
    Column("other_probability", Double),
    Index("labels_of_stream", "stream_id"),
)

samples = Table(
    "samples",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("stream_id", ForeignKey("streams.id"), nullable=False),
    Column("population", JSON, nullable=False),
    Column("members", JSON, nullable=False),
)

label_results = Table(
    "label_results",
    metadata,
    Column("stream_id", ForeignKey("streams.id"), primary_key=True),
    Column("result", JSON, nullable=False),
    Column("bundle", Text, nullable=False, server_default=""),
)

ledger = Table(
    "ledger",
    metadata,
    Column("stream_id", ForeignKey("streams.id"), primary_key=True),
    Column("key_hash", LargeBinary, primary_key=True),
    Column("stamp", BigInteger, nullable=False),
    Column("digest", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("readable", Boolean, nullable=False),
    Column("recorded_at", BigInteger, nullable=False),
    Column("forget_at", BigInteger),
    Index("ledger_to_forget", "forget_at", sqlite_where=EXPIRING, postgresql_where=EXPIRING),
    sqlite_with_rowid=False,
)

spool = Table(
    "spool",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("stream_id", ForeignKey("streams.id"), nullable=False),
    Column("key_hash", LargeBinary, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("key", Text, nullable=False),
    Column("made_at", Double, nullable=False),
    Column("data", LargeBinary, nullable=False),
    UniqueConstraint("stream_id", "key_hash", name="spooled_once"),
    Index("spool_in_order", "stream_id", "id"),
    # The reader's place is a row number, so none may be used again.
    sqlite_autoincrement=True,
)

alert_states = Table(
    "alert_states",
    metadata,
    Column("stream_id", ForeignKey("streams.id"), primary_key=True),
    Column("rule", Text, primary_key=True),
    Column("firing", Boolean, nullable=False),
    Column("since", Double),
    Column("breaches", Integer, nullable=False),
    Column("summary", Text, nullable=False),
    Column("announced", Boolean, nullable=False),
    Column("memory", Double, nullable=False, server_default="0"),
    Column("message", JSON),
)

notifications = Table(
    "notifications",
    metadata,
    Column("id", RowId, primary_key=True),
    Column("stream_id", ForeignKey("streams.id"), nullable=False),
    Column("channel", Text, nullable=False),
    Column("payload", JSON, nullable=False),
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("last_error", Text),
    Index("notifications_to_send", "state", "channel", "id"),
)
