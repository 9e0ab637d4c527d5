"""Decoding in child processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from sqlalchemy import select

from monitor.common.errors import MonitorError
from monitor.imaging import decoders, loading
from monitor.imaging.loading import load_batches
from monitor.imaging.preprocessing import Preprocessing
from monitor.sources.files import file_item, list_images
from monitor.sources.item import SentItem
from storage import tables
from tests.helpers import monitor, wait_for, write_digits

SIZE = Preprocessing(size=16)
CRASHES, HANGS = (21, 21), (22, 22)
# No file is known that does this to today's Pillow, so Python starts with one that has such bugs.
BUGGY_PILLOW = f"""
import ctypes, signal
from PIL import PngImagePlugin

def load(image, real=PngImagePlugin.PngImageFile.load):
    if image.size == {CRASHES}:
        ctypes.string_at(0)
    if image.size == {HANGS}:
        signal.alarm(min(signal.alarm(0), 1))
        ctypes.PyDLL(None).sleep(600)
    return real(image)

PngImagePlugin.PngImageFile.load = load
"""


def pixels_of(items, **options):
    return np.concatenate([batch.pixels for batch in load_batches(items, SIZE, 7, **options)])


def decoders_of(pid):
    children = psutil.Process(pid).children()
    return [each for each in children if each.status() != psutil.STATUS_ZOMBIE and _decodes(each)]


def _decodes(process):
    return "monitor.common.child_program" in process.cmdline()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def buggy_pillow(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(BUGGY_PILLOW)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)


def test_backfill_outlives_an_image_that_crashes_the_search_for_its_time(
    bundle, incoming, db, buggy_pillow
):
    write_digits(incoming, 3)
    Image.new("L", CRASHES).save(incoming / "crash.png")
    times = ("--time-from", "exif", "--time-from", "mtime")
    done = monitor("backfill", "--bundle", bundle, "--db", db, *times, incoming)
    assert "crash.png': it crashed the decoder" in done.stderr


def test_an_image_that_crashes_or_hangs_the_decoder_is_set_aside_for_good(
    watch, incoming, database, buggy_pillow
):
    Image.new("L", CRASHES).save(incoming / "00003-crash.png")
    Image.new("L", HANGS).save(incoming / "00020-hang.png")
    write_digits(incoming, 40)

    daemon = watch("--window", 40)
    daemon.wait_for_scored(40)
    daemon.wait_for_metric("images_total", 2, outcome="unreadable")
    daemon.stop(signal.SIGKILL)

    write_digits(incoming, 40, start=40)
    watch("--window", 40).wait_for_scored(80)
    images = tables.images.c
    with database.reading() as connection:
        errors = connection.execute(select(images.key, images.error).where(images.error != ""))
        assert sorted(map(tuple, errors)) == [
            ("00003-crash.png", "it crashed the decoder (Segmentation fault)"),
            ("00020-hang.png", "it hung the decoder"),
        ]


def test_no_image_is_blamed_for_a_decoder_that_something_else_killed(tmp_path):
    write_digits(tmp_path, 20)
    items = list_images([tmp_path])
    expected = pixels_of(items)
    assert len(expected) == 20
    children = decoders_of(os.getpid())
    assert children
    for child in children:
        child.kill()
    np.testing.assert_array_equal(pixels_of(items), expected)


def test_a_python_that_cannot_start_a_decoder_is_an_error_and_no_unreadable_image(
    tmp_path, monkeypatch
):
    write_digits(tmp_path, 1)
    decoders.close_idle()
    monkeypatch.setattr(sys, "executable", "/bin/false")
    with pytest.raises(MonitorError, match="decoder did not start"):
        pixels_of(list_images([tmp_path]))


def test_paths_and_bytes_give_the_same_pixels_in_any_number_of_parts(tmp_path, monkeypatch):
    paths = write_digits(tmp_path, 20)
    expected = pixels_of(list_images([tmp_path]), cores=3)
    monkeypatch.setattr(loading, "MAX_BYTES_AT_ONCE", 500)
    sent = [SentItem("", 0, data=path.read_bytes()) for path in paths]
    np.testing.assert_array_equal(pixels_of(sent), expected)
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(pixels_of([file_item(p.name, "") for p in paths]), expected)


def test_a_callers_script_runs_once_and_no_module_is_taken_from_the_working_folder(tmp_path):
    (path,) = write_digits(tmp_path / "images", 1)
    (tmp_path / "images/numpy.py").write_text("raise SystemExit(3)")
    (tmp_path / "script.py").write_text(
        "from monitor.imaging.loading import *\n"
        "from monitor.sources.files import file_item\n"
        f"(batch,) = load_batches([file_item({path.name!r}, '')], Preprocessing(size=16), 1)\n"
        "print(len(batch.pixels))"
    )
    command = [sys.executable, tmp_path / "script.py"]
    done = subprocess.run(command, cwd=Path(path).parent, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_a_decoder_ends_with_a_parent_that_is_killed():
    script = (
        "from monitor.imaging.decoders import call_in_child; print(call_in_child(abs, -1)); input()"
    )
    command = [sys.executable, "-u", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"1\n"
        (child,) = decoders_of(parent.pid)
        parent.kill()
    wait_for(lambda: is_gone(child))
