"""From a stream's settings to its source."""

from pathlib import Path

from monitor.config.settings import StreamSettings
from monitor.sources.live.base import Source
from monitor.sources.live.http import HttpSource
from monitor.sources.live.recordings import RecordingSource
from monitor.sources.live.watch import DirectorySource
from monitor.windows.ledger import Ledger
from storage.database import Database
from storage.records import Stream


def open_source(
    settings: StreamSettings, database: Database, stream: Stream, consumption: Ledger
) -> Source:
    """Clients that are extras are imported only for a stream that uses them."""
    if settings.http:
        return HttpSource(database, stream, settings.http.spool)
    if settings.redis:
        from monitor.sources.live.redis import RedisSource

        return RedisSource(settings.redis, f"{stream.model}:{stream.stream}")
    if settings.video and "://" in settings.video.url:
        from monitor.sources.live.camera import CameraSource

        return CameraSource(settings.video.url, settings.video.fps)
    if video := settings.video:
        timing = (settings.scan_every, settings.write_grace)
        return RecordingSource(Path(video.url), video.fps, *timing, consumption.unknown)
    assert settings.watch is not None
    return DirectorySource(settings.watch, settings.scan_every, consumption.unknown)
