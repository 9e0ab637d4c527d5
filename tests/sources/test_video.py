"""Video files, in a backfill and in a watched folder."""

import os
import time

import av
import numpy as np
import pytest
from PIL import Image

from monitor.config.settings import StreamSettings
from monitor.sources.archives.containers import Opener
from monitor.sources.archives.frames import as_image
from monitor.sources.files import file_item
from monitor.sources.item import UnreadableImage
from tests.driver import Driver, backfill, stored_windows
from tests.helpers import digit_images, figures, wait_for, write_video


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


def test_a_codec_that_is_unknown_is_one_unreadable_item(tmp_path, pictures):
    write_video(path := tmp_path / "a.avi", pictures[:3])
    path.write_bytes(path.read_bytes().replace(b"FFV1", b"ZZZZ"))
    (item,) = frames_of(path, 10)
    assert "codec" in item.reason
