"""Video files, and a camera behind a real RTSP server."""

import os
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import count

import av
import numpy as np
import pytest
from PIL import Image

from monitor.config.settings import StreamSettings
from monitor.sources.archives.containers import Opener
from monitor.sources.archives.frames import as_image
from monitor.sources.files import file_item
from monitor.sources.item import LostItem, UnreadableImage
from monitor.sources.live import buffer
from monitor.sources.live.camera import CameraSource
from tests.driver import Driver, backfill, stored_windows
from tests.helpers import digit_images, figures, json_lines, wait_for, write_video
from tests.servers import starters as servers


@pytest.fixture
def pictures(sample):
    return [Image.open(path).convert("RGB") for path in sample.paths]


def frames_of(path, fps):
    return list(Opener(fps).images_in(file_item(str(path), path.name)))


def test_a_backfill_takes_frames_at_the_rate_and_a_longer_video_adds_the_rest(
    database, scorer, pictures, sample, tmp_path
):
    blank = Image.new("RGB", pictures[0].size)
    with_filler = [each for picture in pictures for each in (picture, blank)]
    for length in (200, 400):
        write_video(tmp_path / "clip.mkv", with_filler[:length])
        os.utime(tmp_path / "clip.mkv", (1e9 + (length - 1) / 10,) * 2)
        (added,) = backfill(database, scorer, tmp_path / "clip.mkv", fps=5, window={"size": 100})
        assert added.scored == 100
    windows = stored_windows(database, added)
    assert figures(windows) == sample.figures
    assert [each.first_image_at - 1e9 for each in windows] == pytest.approx([0, 20], abs=0.01)


def test_the_daemon_reads_a_folder_of_recordings_once(database, scorer, pictures, sample, incoming):
    write_video(incoming / "a.mkv", pictures[:150])
    video = {"url": str(incoming), "fps": 10}
    settings = StreamSettings(video=video, window={"size": 100}, write_grace=0.1, scan_every=0.1)
    first = Driver(database, scorer, settings)
    first.run_until(lambda: first.totals.scored == 100)
    write_video(incoming / "b.AVI", pictures[150:])
    time.sleep(0.1)
    second = Driver(database, scorer, settings)
    second.run_until(lambda: second.totals.scored == 200)
    second.run_for()
    assert (figures(second.windows()), second.pipeline.report().backlog) == (sample.figures, 0)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx")],
)
def test_frames_read_in_any_order_are_those_of_playing_it_through(tmp_path, name, codec):
    pictures = [each.resize((64, 48)) for each in digit_images(120)]
    write_video(tmp_path / name, pictures, 2, codec, "yuv420p", g="25", bf="2")
    with av.open(tmp_path / name) as container:
        played = [as_image(frame) for frame in container.decode(video=0)][::4]
    frames = frames_of(tmp_path / name, 0.5)
    assert len(frames) == 30
    for index in np.random.default_rng(0).permutation(30):
        assert frames[index].read() == played[index]


@pytest.mark.parametrize("content", [b"", b"junk" * 99, b"ffconcat version 1.0\nfile real.mkv\n"])
def test_what_is_no_video_is_one_unreadable_item(tmp_path, pictures, content):
    write_video(tmp_path / "real.mkv", pictures[:3])
    (tmp_path / "a.mp4").write_bytes(content)
    (item,) = frames_of(tmp_path / "a.mp4", 10)
    with pytest.raises(UnreadableImage):
        item.read()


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
    with servers.rtsp(tmp_path) as server:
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
        time.sleep(1)
        source.interrupt()
        reader.join()
    gap, *frames = source.take(99)
    assert isinstance(gap, LostItem)
    assert (gap.images > 0, len(frames)) == (True, 5)


def test_a_codec_that_is_unknown_is_one_unreadable_item(tmp_path, pictures):
    write_video(path := tmp_path / "a.avi", pictures[:3])
    path.write_bytes(path.read_bytes().replace(b"FFV1", b"ZZZZ"))
    (item,) = frames_of(path, 10)
    assert "codec" in item.reason
