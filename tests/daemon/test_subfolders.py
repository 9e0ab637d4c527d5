"""Streams from subfolders, in the real daemon."""

import shutil

from tests.helpers import figures, json_lines, wait_for, write_digits


def test_subfolders_become_streams_up_to_the_cap_and_keep_their_place(
    start_daemon, configure, db, incoming, sample
):
    configure(
        "[models.m.streams.site]",
        'watch = "incoming"',
        "subfolders = true",
        "max_streams = 3",
        'scan_every = "1h"',
    )
    shutil.copytree(sample.folder, incoming / "camera-7/monday")
    (incoming / "logs").mkdir()
    daemon = start_daemon()
    daemon.wait_for_scored(200, stream="camera-7")
    write_digits(incoming / "dock é", 100)
    write_digits(incoming, 100)
    daemon.wait_for_scored(100, stream="dock é")
    daemon.wait_for_scored(100, stream="site")
    write_digits(incoming / "dock é/new", 100, start=100)
    daemon.wait_for_scored(200, stream="dock é")
    daemon.wait_for_metric("backlog_images", 0, stream="site")
    assert daemon.metric("windows_total", stream="logs") is None
    daemon.wait_for_metric("ready", 1)

    shutil.rmtree(incoming / "dock é")
    write_digits(incoming, 100, start=100)
    daemon.wait_for_scored(200, stream="site")
    assert daemon.get("/readyz").status_code == 200
    write_digits(incoming / "dock é", 200)
    daemon.wait_for_scored(300, stream="dock é")

    write_digits(incoming / "another", 1)
    daemon.wait_for_metric("unwatched_folders", 1)
    assert "'another' (max_streams is 3)" in daemon.get("/readyz").text
    daemon.stop()
    daemon = start_daemon(ready=False)
    wait_for(lambda: "'another'" in daemon.get("/readyz").text)
    windows = json_lines("export", "--db", db)
    assert figures(each for each in windows if each["stream"] == "camera-7") == sample.figures
    assert len(windows) == 7
