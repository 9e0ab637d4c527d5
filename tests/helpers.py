"""Running the real command, and making its inputs."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import av
import httpx
import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.servers import free_port as free_port
from benchmarks.servers import wait_for
from monitor.bundle.folder import read_folder, write_folder
from monitor.demo.digits import degraded, split_digits
from storage.records import WindowResult

ROOT = Path(__file__).parent.parent
MONITOR = [sys.executable, "-m", "monitor"]


def monitor(*arguments, cwd=None, check=True):
    done = subprocess.run(
        [*MONITOR, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, timeout=600
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def json_lines(*arguments):
    return [json.loads(line) for line in monitor(*arguments).stdout.splitlines()]


def refusal(*arguments, cwd=None):
    """The one line that bad input gets."""
    done = monitor(*arguments, cwd=cwd, check=False)
    assert done.returncode != 0
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    return line


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or unavailable(f"{name} is not installed")


@cache
def production_digits():
    return split_digits()[1]


def digit_images(count, severity=0, start=0):
    random = np.random.default_rng(start)
    digits = production_digits()
    return [
        degraded(digits[i % len(digits)].image, severity, random)
        for i in range(start, start + count)
    ]


def write_digits(folder, count, severity=0, start=0):
    """Digits that the test bundle has not seen, written in name order."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{index:05}.png" for index in range(start, start + count)]
    for path, image in zip(paths, digit_images(count, severity, start), strict=True):
        image.save(path)
    return paths


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


FIGURES = ("images", "unreadable", "estimated_accuracy", "lower", "upper", "contrastive_accuracy")


def figures(windows):
    """Of results or of their JSON, in one list that `pytest.approx` can compare."""
    records = (each if isinstance(each, dict) else vars(each) for each in windows)
    return [record[name] for record in records for name in FIGURES]


def write_video(target, images, rate=10, codec="ffv1", pixels="bgr0", format=None, **options):
    """Lossless by default."""
    with av.open(target, "w", format) as container:
        stream = container.add_stream(codec, rate, options=options)
        (stream.width, stream.height), stream.pix_fmt = images[0].size, pixels
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image.convert("RGB"))))
        container.mux(stream.encode())


NO_CLASS_RULES = {f"MONITOR_ALERTS__{x}_DROP": "false" for x in ("RECALL", "PRECISION")}
"""The environment of a daemon whose test counts messages: one fault then fires one rule."""


def window_result(estimate=0.95, reach=0.02, **changes):
    figures = {}
    if estimate is not None:
        figures = {
            "estimated_accuracy": estimate,
            "lower": estimate - reach,
            "upper": min(1, estimate + reach),
            "contrastive_accuracy": 0.8,
            "estimates": {"contrastive": estimate},
        }
    defaults = {
        "images": 500,
        "unreadable": 0,
        "distinct_images": 500,
        "effective_images": 500,
        "reference_accuracy": 0.95,
        "estimator": "contrastive",
        "bundle": "abc",
        "first_image_at": 1_700_000_000.0,
        "last_image_at": 1_700_000_060.0,
        "scored_at": 1_700_000_061.0,
    }
    return WindowResult(**defaults | figures | changes)


def give_a_new_id(bundle):
    contents = read_folder(bundle)
    contents.manifest["calibration"]["sets"] += 1
    write_folder(bundle, contents.manifest, contents.parts)
    return read_folder(bundle).id


def post(daemon, paths, stream="s", **params):
    files = [("image", (path.name, path.read_bytes())) for path in paths]
    return daemon.post(f"/api/v1/streams/{stream}/images", files=files, params=params).status_code


def stored(database, query):
    with database.reading() as connection:
        return connection.execute(query).all()


def kill_and_expect_no_orphan(process):
    """`kill -9` one that leads a session. Its children must then end by themselves."""

    def lives_in_the_session(pid):
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            return os.getsid(pid) == process.pid and psutil.Process(pid).status() != "zombie"

    process.kill()
    process.wait()
    wait_for(lambda: not any(map(lives_in_the_session, psutil.pids())))


class Daemon:
    """`monitor run` as a process, on a port of its own choosing.

    `environment` is added to ours, and a value of None in it removes that variable.
    """

    def __init__(self, folder, arguments, environment=None):
        self._log = folder / f"daemon-{time.monotonic_ns()}.log"
        command = [*MONITOR, "run", "--listen", "127.0.0.1:0", *map(str, arguments)]
        merged = {**os.environ, **(environment or {})}
        environment = {name: value for name, value in merged.items() if value is not None}
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, stderr=log, env=environment, start_new_session=True
            )
        self._client = httpx.Client(trust_env=False, timeout=30)

    def wait_until_serving(self, ready=True):
        def address():
            assert self.process.poll() is None, self.log
            return re.search(r"Serving http://(\S+)/metrics", self.log)

        self.address = wait_for(address)[1]
        wait_for(lambda: not ready or self.get("/readyz").status_code == 200)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path, **options):
        return self._client.get(f"http://{self.address}{path}", **options)

    def post(self, path, **options):
        return self._client.post(f"http://{self.address}{path}", **options)

    def metric(self, name, **labels):
        for family in text_string_to_metric_families(self.get("/metrics").text):
            for sample in family.samples:
                if sample.name == f"monitor_{name}" and labels.items() <= sample.labels.items():
                    return sample.value
        return None

    def wait_for_metric(self, name, value, **labels):
        try:
            wait_for(lambda: self.metric(name, **labels) == value)
        except TimeoutError:
            pytest.fail(f"{name} is {self.metric(name, **labels)}, not {value}\n{self.log}")

    def wait_for_scored(self, count, **labels):
        self.wait_for_metric("images_total", count, outcome="scored", **labels)

    def wait_for_complaint(self, text):
        wait_for(lambda: text in self.get("/readyz").text and self.metric("ready") == 0)

    def reload(self):
        before = self.log.count("Reloaded")
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.log.count("Reloaded") > before)

    def last_words(self):
        """The error that it stops with, by itself."""
        assert self.process.wait(90) == 1
        assert "Traceback" not in self.log
        return self.log.splitlines()[-1]

    def stop(self, number=signal.SIGTERM):
        self._client.close()
        self.process.send_signal(number)
        return self.process.wait(60)
