"""The `video` source: a live camera if it is given a URL, and otherwise recordings on disk."""

import os
from pathlib import Path

from monitor.common.errors import MonitorError
from monitor.config.settings import VideoSettings
from monitor.sources.archives.containers import is_video_name
from monitor.sources.files import probe_files
from monitor.sources.live.base import Source, SourceKind, StreamContext
from monitor.sources.live.camera import CameraSource, probe_camera
from monitor.sources.live.recordings import RecordingSource


class Kind(SourceKind[VideoSettings]):
    """Checks, probes and opens a camera or its recordings."""

    @property
    def _is_camera(self) -> bool:
        return "://" in self.options.url

    def obstacle(self) -> str | None:
        if not self._is_camera and not os.path.exists(self.options.url):
            return f"no such video or folder: {self.options.url}"
        return None

    def probe(self) -> str:
        if obstacle := self.obstacle():
            raise MonitorError(obstacle)
        url = self.options.url
        return probe_camera(url) if self._is_camera else probe_files(Path(url), is_video_name)

    def open(self, context: StreamContext) -> Source:
        url, fps = self.options.url, self.options.fps
        if self._is_camera:
            return CameraSource(url, fps)
        timing = (self.stream.scan_every, self.stream.write_grace)
        return RecordingSource(Path(url), fps, *timing, context.unknown)
