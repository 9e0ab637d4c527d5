"""Images a second through each interface, as a share of `estimate`'s on the same images."""

import os
import shutil
import statistics
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

import fsspec

from benchmarks.ceiling import timed
from benchmarks.interfaces.bench import Bench, Figure, as_the_command
from benchmarks.interfaces.feeds import Feeds
from benchmarks.interfaces.processes import Daemon, local_redis, local_s3, ready_daemon
from benchmarks.scale import backfill_seconds, write_tar
from monitor.api import load
from monitor.common.in_order import in_chunks
from monitor.config.settings import Settings
from monitor.windows.scorer import Scorer

TARGET_SHARE = 0.85


def api(bench: Bench) -> Iterator[Figure]:
    monitor = load(bench.bundle)
    monitor.estimate(bench.sample)
    windows = list(in_chunks(bench.paths, bench.window))

    def run() -> float:
        return timed(lambda: [monitor.estimate(window) for window in windows])

    return _against_estimate(bench, {"Python API, a call a window": run})


def backfill(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder("backfill")
    archives = {
        "folder": bench.images,
        "tar": write_tar(((path.name, str(path)) for path in bench.paths), folder / "all.tar"),
        "tar.gz": shutil.make_archive(str(folder / "all"), "gztar", bench.images),
        "zip": shutil.make_archive(str(folder / "all"), "zip", bench.images),
    }
    os.sync()
    return _backfills(bench, folder, archives)


def s3(bench: Bench) -> Iterator[Figure]:
    with local_s3(folder := bench.folder("s3")):
        store = fsspec.filesystem("s3")
        store.mkdir("site")
        store.put(f"{bench.images}/", "site/images/", recursive=True)
        os.sync()
        yield from _backfills(bench, folder, {"S3, an object an image": "s3://site/images"})


def _backfills(bench: Bench, folder: Path, archives: Mapping[str, object]) -> Iterator[Figure]:
    thumbnails = Settings().thumbnails
    scorer = Scorer(bench.scorer.bundle, thumbnails=thumbnails > 0)

    def run(name: str, archive: object) -> float:
        with as_the_command():
            return backfill_seconds(str(folder / f"{name}.db"), scorer, str(archive), thumbnails)

    run("warm", bench.sample)
    runs = {f"backfill, {kind}": partial(run, kind, each) for kind, each in archives.items()}
    return _against_estimate(bench, runs)


def sources(bench: Bench) -> Iterator[Figure]:
    folder = bench.folder("sources")

    def run(stream: str, feed: Callable[[Daemon], float]) -> float:
        return daemon.wait_for_scored(stream, bench.count, feed(daemon))

    with local_redis(folder) as redis_url:
        feeds = Feeds(bench, folder, redis_url)
        feeds.make_folders()
        with ready_daemon(folder, bench.bundle, feeds.config) as daemon:
            feeds.warm(daemon)
            runs = {
                "daemon, HTTP in batches": partial(run, "http", feeds.http),
                "daemon, Redis": partial(run, "redis", feeds.redis),
                "daemon, video": partial(run, "video", feeds.video),
                "daemon, files one by one": partial(run, "files", feeds.single_files),
                "daemon, a folder moved in": partial(run, "folder", feeds.whole_folder),
            }
            yield from _against_estimate(bench, runs)


def _against_estimate(bench: Bench, runs: Mapping[str, Callable[[], float]]) -> Iterator[Figure]:
    """`estimate` runs before and after, so that a machine that drifts favours neither side."""
    before = bench.estimate_seconds(bench.images)
    seconds = {name: run() for name, run in runs.items()}
    estimate = statistics.mean([before, bench.estimate_seconds(bench.images)])
    for name, took in seconds.items():
        rates = f"{bench.count / took:,.1f} against {bench.count / estimate:,.1f} images/s"
        share, target = estimate / took, f"{TARGET_SHARE:.0%} of estimate"
        yield Figure(name, target, f"{share:.0%} ({rates})", share >= TARGET_SHARE)
