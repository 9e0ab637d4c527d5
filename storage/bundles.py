"""Stores each bundle's class names and usual brightness and the like, for use without it."""

from sqlalchemy import Connection, select

from storage.records import BundleFacts
from storage.tables import bundles
from storage.upsert import upsert


def save(connection: Connection, facts: BundleFacts) -> None:
    upsert(connection, bundles, [facts._asdict()])


def load(connection: Connection, bundle_id: str) -> BundleFacts | None:
    row = connection.execute(select(bundles).filter_by(id=bundle_id)).first()
    return BundleFacts(**row._asdict()) if row else None
