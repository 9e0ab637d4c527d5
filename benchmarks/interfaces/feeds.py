"""Giving the daemon a run of images through each source.

Each feed prepares all that it can beforehand, and returns the moment that counts as the start.
"""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import click
import redis
from PIL import Image

from benchmarks.interfaces.bench import Bench
from benchmarks.interfaces.processes import Daemon
from monitor.common.in_order import in_chunks

IMAGES_A_POST, BOUNDARY = 100, "7c1f0b6e9d2a4853"
FRAME_RATE = 25


@dataclass(frozen=True)
class Feeds:
    """Sends the same images to the daemon through each kind of source, with a method for each."""

    bench: Bench
    folder: Path
    redis_url: str

    @property
    def config(self) -> str:
        """A stream for each feed. Videos get short waits, so that only their scoring is timed."""
        return f"""
            window.size = {self.bench.window}
            streams.warm.watch = 'warm'
            streams.files.watch = 'files'
            streams.folder.watch = 'folder'
            streams.http.http = true
            streams.redis.redis = {{ url = '{self.redis_url}', key = 'images' }}
            streams.video.video = {{ url = 'video', fps = {FRAME_RATE} }}
            streams.video.scan_every = 0.1
            streams.video.write_grace = 0.1
        """

    def make_folders(self) -> None:
        for name in ("warm", "files", "folder", "video"):
            (self.folder / name).mkdir()

    def warm(self, daemon: Daemon) -> None:
        self.bench.stage(self.bench.window).rename(self.folder / "warm/all")
        daemon.wait_for_scored("warm", self.bench.window, time.perf_counter())

    def whole_folder(self, daemon: Daemon) -> float:
        staged = self.bench.stage(self.bench.count)
        started = time.perf_counter()
        staged.rename(self.folder / "folder/all")
        return started

    def single_files(self, daemon: Daemon) -> float:
        """Renames the files into place one by one. That is timed too, as each raises an event."""
        staged = self.bench.stage(self.bench.count)
        moves = [(f"{staged}/{name}", f"{self.folder}/files/{name}") for name in os.listdir(staged)]
        started = time.perf_counter()
        # Paced at twice the scoring rate: all at once would overflow the kernel's event queue.
        for part in in_chunks(moves, max(len(moves) // 100, 1)):
            for move in part:
                os.rename(*move)
            time.sleep(self.bench.sizes.seconds / 200)
        return started

    def http(self, daemon: Daemon) -> float:
        bodies = [_multipart(paths) for paths in in_chunks(self.bench.paths, IMAGES_A_POST)]
        headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}"}
        started = time.perf_counter()
        for body in bodies:
            while (reply := daemon.ask("/api/v1/streams/http/images", body, headers))[0] == 429:
                time.sleep(1)
            if reply[0] != 202:
                raise click.ClickException(f"a post was refused: {reply}")
        return started

    def redis(self, daemon: Daemon) -> float:
        with redis.Redis.from_url(self.redis_url) as client, daemon.paused():
            for paths in in_chunks(self.bench.paths, IMAGES_A_POST):
                commands = client.pipeline(transaction=False)
                for path in paths:
                    commands.xadd("images", {"image": path.read_bytes()})
                commands.execute()
        return time.perf_counter()

    def video(self, daemon: Daemon) -> float:
        """Encodes one window of images as an H.264 clip, and links it once for each window."""
        clip = self.folder / "clip.mp4"
        _write_clip(clip, self.bench.paths[: self.bench.window])
        with daemon.paused():
            for number in range(self.bench.count // self.bench.window):
                os.link(clip, self.folder / f"video/{number}.mp4")
            # Lets the clips grow older than `write_grace` before the clock starts.
            time.sleep(0.5)
        return time.perf_counter()


def _multipart(paths: Sequence[Path]) -> bytes:
    head = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="image"; filename="%s"\r\n'
    head += "Content-Type: application/octet-stream\r\n\r\n"
    parts = [(head % path.name).encode() + path.read_bytes() for path in paths]
    return b"\r\n".join([*parts, f"--{BOUNDARY}--\r\n".encode()])


def _write_clip(clip: Path, paths: Sequence[Path]) -> None:
    with av.open(clip, "w") as container:
        stream = container.add_stream("h264", FRAME_RATE, options={"preset": "ultrafast"})
        with Image.open(paths[0]) as first:
            stream.width, stream.height = (side + side % 2 for side in first.size)
        for path in paths:
            with Image.open(path) as image:
                frame = av.VideoFrame.from_image(image.convert("RGB"))
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
