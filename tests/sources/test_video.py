"""Video files, in a backfill and in a watched folder, and what a faulty decoder costs."""

import io
import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import numpy as np
import pytest
from PIL import Image
from sqlalchemy import select

from monitor.config.settings import StreamSettings
from monitor.sources.archives import video_decoders
from monitor.sources.archives.containers import Opener
from monitor.sources.archives.video_decoding import as_image
from monitor.sources.files import file_item
from monitor.sources.item import UnreadableImage
from monitor.sources.live import camera
from storage import tables
from tests.driver import Driver, backfill, stored_windows
from tests.helpers import (
    digit_images,
    figures,
    kill_and_expect_no_orphan,
    stored,
    wait_for,
    write_video,
)

CRASHES, HANGS, HANGS_FOR_LONG, RAISES = 201, 202, 203, 204
# No video is known that does this to today's FFmpeg. So Python starts with a step of decoding that
# has such bugs, which a frame sets off by its grey level.
BUGGY_DECODING = f"""
import ctypes, signal, sys
import numpy

def rot90(pixels, turns, real=numpy.rot90):
    level = pixels[0, 0, 0]
    if level == {CRASHES}:
        ctypes.string_at(0)
    if level == {RAISES}:
        raise ValueError("s3cret")
    if level == {HANGS}:
        signal.setitimer(signal.ITIMER_REAL, min(signal.getitimer(signal.ITIMER_REAL)[0], 0.1))
    if level == {HANGS_FOR_LONG}:
        signal.alarm(0)
        print("hanging", file=sys.stderr, flush=True)
    if level in ({HANGS}, {HANGS_FOR_LONG}):
        ctypes.PyDLL(None).sleep(200)
    return real(pixels, turns)

numpy.rot90 = rot90
"""


@pytest.fixture
def buggy_decoding(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(BUGGY_DECODING)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    video_decoders.close_idle()
    yield
    video_decoders.close_idle()


def greys(*levels):
    return [Image.new("L", (16, 16), level) for level in levels]


@pytest.fixture
def http_camera():
    """Each connection gets a live stream of the grey frames in `levels`. Its name is Latin-1."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.connections += 1
            with av.open(video := io.BytesIO(), "w", "matroska", {"live": "1"}) as container:
                container.metadata["title"] = "Cam?ra"
                stream = container.add_stream("ffv1", 1, width=16, height=16, pix_fmt="bgr0")
                for picture in greys(*server.levels):
                    container.mux(stream.encode(av.VideoFrame.from_image(picture.convert("RGB"))))
            named = video.getvalue().replace(b"Cam?ra", b"Cam\xe9ra")
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + named)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.connections = f"http://127.0.0.1:{server.server_port}/s3cret", 0
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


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
    wait_for(lambda: time.time() - (incoming / "b.AVI").stat().st_ctime > settings.write_grace)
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
    listed = frames_of(tmp_path / name, 0.5)
    assert len(listed) == 30
    for index in np.random.default_rng(0).permutation(30):
        assert listed[index].read() == played[index]


@pytest.mark.parametrize("content", [b"", b"junk" * 99, b"ffconcat version 1.0\nfile real.mkv\n"])
def test_what_is_no_video_is_one_unreadable_item(tmp_path, pictures, content):
    write_video(tmp_path / "real.mkv", pictures[:3])
    (tmp_path / "a.mp4").write_bytes(content)
    (item,) = frames_of(tmp_path / "a.mp4", 10)
    with pytest.raises(UnreadableImage):
        item.read()


def test_a_codec_that_is_unknown_is_one_unreadable_item(tmp_path, pictures):
    write_video(path := tmp_path / "a.avi", pictures[:3])
    path.write_bytes(path.read_bytes().replace(b"FFV1", b"ZZZZ"))
    (item,) = frames_of(path, 10)
    assert "codec" in item.reason


FAULTS = [(CRASHES, "it crashed the decoder (Segmentation fault)"), (HANGS, "it hung the decoder")]


@pytest.mark.parametrize(("level", "reason"), FAULTS)
def test_a_crash_or_a_hang_costs_the_rest_of_one_recording(
    database, scorer, incoming, buggy_decoding, level, reason
):
    write_video(incoming / "a.mkv", greys(1, 2, level, 3), 1)
    write_video(incoming / "b.mkv", greys(4, 5, 6), 1)
    (added,) = backfill(database, scorer, incoming)
    assert (added.scored, added.unreadable) == (5, 2)
    assert set(stored(database, select(tables.images.c.error))) == {(None,), (reason,)}


def test_no_frame_is_blamed_for_a_decoder_that_something_else_killed(tmp_path):
    write_video(tmp_path / "a.mkv", greys(1), 1)
    (frame,) = frames_of(tmp_path / "a.mkv", 1)
    expected = frame.read()
    assert video_decoders._idle
    for idle in video_decoders._idle:
        idle.child.kill()
    assert frame.read() == expected


def test_a_hung_decoder_ends_with_a_parent_that_is_killed(tmp_path, buggy_decoding):
    write_video(tmp_path / "a.mkv", greys(HANGS_FOR_LONG), 1)
    script = (
        "from monitor.sources.archives.containers import *; from monitor.sources.files import *\n"
        "next(Opener(1).images_in(file_item('a.mkv', 'a.mkv'))).read()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True
    ) as parent:
        assert parent.stderr.readline() == b"hanging\n"
        kill_and_expect_no_orphan(parent)


def test_a_camera_whose_name_is_not_utf8_is_read(http_camera):
    http_camera.levels = [1]
    assert camera.probe_camera(http_camera.url).endswith(" sends 16x16")


@pytest.mark.parametrize(("level", "reason"), [*FAULTS, (RAISES, "failed with ValueError")])
def test_any_fault_costs_a_camera_one_reconnect_after_a_back_off(
    http_camera, buggy_decoding, monkeypatch, level, reason
):
    monkeypatch.setattr(camera, "MIN_BACKOFF_SECONDS", 600)
    with closing(camera.CameraSource(http_camera.url, 1)) as source:
        http_camera.levels = [1, level, 2]
        for _ in range(2):
            source.maintain()
        assert (source.backlog, http_camera.connections) == (1, 1)
        assert source.problem.endswith(reason)
        assert "s3cret" not in source.problem
        http_camera.levels, source._retry_at = [3, 4], 0
        source.maintain()
        assert [item.read()[-1] for item in source.take(9)] == [1, 3, 4]
