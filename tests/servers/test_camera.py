"""A camera behind a real RTSP server, MediaMTX."""

import threading
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count

import av
import pytest

from monitor.sources.item import LostItem
from monitor.sources.live import buffer
from monitor.sources.live.camera import CameraSource
from tests.helpers import figures, json_lines, wait_for
from tests.servers import starters


@contextmanager
def camera(url, pictures):
    """Sends a new picture each second of its own clock, losslessly, for as long as it is open."""
    stop = threading.Event()

    def publish():
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError), av.open(url, "w", "rtsp", options=options) as container:
            stream = container.add_stream(
                "libx264rgb", 1, options={"qp": "0", "g": "1", "tune": "zerolatency"}
            )
            (stream.width, stream.height), stream.pix_fmt = pictures[0].size, "rgb24"
            for second in count():
                frame = av.VideoFrame.from_image(pictures[second % len(pictures)])
                frame.pts, frame.time_base = second, Fraction(1)
                container.mux(stream.encode(frame))
                if stop.wait(0.01):
                    return

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.fixture
def url(tmp_path):
    with starters.rtsp(tmp_path) as server:
        yield f"rtsp://camera:s3cret@127.0.0.1:{server.port}/dock"


def test_the_daemon_reconnects_to_a_camera_and_stores_its_open_window_on_stopping(
    start_daemon, configure, db, url, pictures, sample
):
    configure(f'streams.s.video = "{url}"')
    daemon = start_daemon(ready=False)
    wait_for(lambda: "no video from rtsp://127.0.0.1" in daemon.get("/readyz").text)
    # It goes round, so any 100 frames in a row are the sample's first window.
    with camera(url, pictures[:100]):
        wait_for(lambda: daemon.metric("windows_total") >= 2)
    daemon.wait_for_metric("source_up", 0)
    with camera(url, pictures[100:]):
        daemon.wait_for_metric("alert_firing", 1, rule="accuracy_drop")
        assert daemon.metric("source_up") == 1
    daemon.wait_for_metric("source_up", 0)
    # Until only the open window is left, images move from one of these figures to the other.
    wait_for(lambda: daemon.metric("backlog_images") < 100)
    seen = daemon.metric("images_total", outcome="scored") + daemon.metric("backlog_images")
    assert daemon.stop() == 0
    windows = json_lines("export", "--db", db)
    assert figures(windows[1:2]) == pytest.approx(sample.figures.expected[:6], abs=1e-5)
    assert sum(each["images"] for each in windows) == seen
    assert "s3cret" not in daemon.log


def test_frames_that_find_no_room_are_counted_as_lost(url, pictures, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_ITEMS", 5)
    source = CameraSource(url, 1)
    reader = threading.Thread(target=wait_for, args=[lambda: source.maintain() or source.stopping])
    with camera(url, pictures):
        reader.start()
        wait_for(lambda: source.backlog == 5)
        wait_for(lambda: source._lost > 0)
        source.interrupt()
        reader.join()
        source.close()
    gap, *frames = source.take(99)
    assert isinstance(gap, LostItem)
    assert (gap.images > 0, len(frames)) == (True, 5)
