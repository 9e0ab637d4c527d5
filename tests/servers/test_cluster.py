"""Against a real Dask scheduler and two worker processes."""

import os
import shutil
import subprocess
import sys
from contextlib import chdir
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from distributed import Client
from sqlalchemy import select

from monitor.cluster import connection
from monitor.cluster.open_scorer import open_scorer
from monitor.cluster.worker import claim_gpu
from monitor.common.errors import Unavailable
from monitor.config.settings import ModelSettings, Settings
from monitor.sources.files import FileItem, list_images
from storage import tables
from storage.database import Database
from tests.driver import backfill, stored_windows
from tests.helpers import figures, free_port, json_lines, monitor, wait_for, write_digits
from tests.servers.starters import Server

DASK = [sys.executable, "-m", "dask"]
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, port, workers = tmp_path_factory.mktemp("dask"), free_port(), []
    address = f"tcp://127.0.0.1:{port}"

    def staff(count):
        while len(workers) > count:
            (worker := workers.pop()).kill()
            worker.wait()
        while len(workers) < count:
            command = [*DASK, "worker", address, "--nthreads", "1", "--no-nanny", *LOCAL]
            environment = os.environ | {"OMP_NUM_THREADS": "1"}
            workers.append(
                subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
            )
        wait_for(lambda: len(client.nthreads()) == count)

    scheduler = Server([*DASK, "scheduler", "--port", port, *LOCAL], port, folder)
    with scheduler, Client(address, set_as_default=False) as client:
        try:
            yield SimpleNamespace(address=address, staff=staff, client=client, folder=folder)
        finally:
            staff(0)


@pytest.fixture
def remote(cluster, bundle):
    cluster.staff(2)
    settings = Settings(scheduler=cluster.address, precision="fp32")
    with open_scorer(settings, ModelSettings(bundle=bundle), 60) as scorer:
        yield scorer


def test_the_command_gives_the_results_of_estimate(cluster, bundle, db, sample):
    cluster.staff(2)
    flags = ("--bundle", bundle, "--db", db, "--window", 100, "--scheduler", cluster.address)
    monitor("backfill", *flags, sample.folder)
    assert figures(json_lines("export", "--db", db)) == sample.figures


def test_workers_read_files_themselves(remote, tmp_path, monkeypatch):
    write_digits(tmp_path, 150)
    reads, read = [], FileItem.read
    monkeypatch.setattr(FileItem, "read", lambda item: reads.append(item) or read(item))
    assert [each.reading.error for each in remote.measure(list_images([tmp_path]))] == [None] * 150
    assert len(reads) == 1


@pytest.mark.parametrize("there", ["nothing", "other files"])
def test_workers_that_cannot_see_the_files_are_sent_them(remote, cluster, scorer, sample, there):
    """A relative path means another folder to them."""
    if there == "other files":
        write_digits(cluster.folder, 200, severity=0.5)
    items = list_images([sample.folder])
    for item in items:
        item.path = os.path.basename(item.path)
    with chdir(sample.folder):
        ours, theirs = (
            [(x.reading.digest, x.reading.look) for x in each.measure(items)]
            for each in (scorer, remote)
        )
    assert theirs == ours


def test_a_worker_killed_midway_loses_and_doubles_nothing(
    cluster, remote, database, scorer, tmp_path, monkeypatch
):
    write_digits(tmp_path / "archive", 4000)
    (tmp_path / "archive/00007.png").write_bytes(b"junk")
    score, staffing = remote.score, iter([2, 1, 1, 1, 1, 1, 1, 1])
    monkeypatch.setattr(
        remote, "score", lambda *given: cluster.staff(next(staffing)) or score(*given)
    )
    (spread,) = backfill(database, remote, tmp_path / "archive")
    with Database(str(tmp_path / "single.db")) as other:
        (single,) = backfill(other, scorer, tmp_path / "archive")
        assert figures(stored_windows(database, spread)) == pytest.approx(
            figures(stored_windows(other, single)), abs=1e-5
        )
        query = select(tables.images.c.key, tables.images.c.predicted, tables.images.c.error)
        with database.reading() as first, other.reading() as second:
            assert first.execute(query).all() == second.execute(query).all()
    assert (spread.scored, spread.unreadable) == (3999, 1)


def test_a_worker_of_another_version_is_passed_over(cluster, remote, sample):
    def claim(version):
        from monitor.cluster import worker

        worker.version = lambda name: version

    addresses, ours = list(cluster.client.nthreads()), version("autoeval-monitor")
    cluster.client.run(claim, "99", workers=addresses[:1])
    try:
        assert len(list(remote.measure(list_images([sample.folder]) * 5))) == 1000
        cluster.client.run(claim, "99")
        remote.measurer.close()
        with pytest.raises(Unavailable, match="it has monitor 99"):
            list(remote.measure(list_images([sample.folder])))
    finally:
        cluster.client.run(claim, ours)


def test_the_daemon_waits_for_workers_and_says_so(cluster, watch, incoming, db, sample):
    cluster.staff(0)
    daemon = watch("--window", 100, "--scheduler", cluster.address)
    shutil.copytree(sample.folder, incoming.with_name("day")).rename(incoming / "day")
    wait_for(lambda: "has no workers" in daemon.get("/readyz").text)
    assert daemon.metric("backlog_images") == 200
    cluster.staff(1)
    daemon.wait_for_scored(200)
    assert figures(json_lines("export", "--db", db)) == sample.figures
    assert daemon.stop() == 0


def test_a_scheduler_that_is_away_is_named(bundle, sample, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.5)
    address = f"tcp://127.0.0.1:{free_port()}"
    opening = open_scorer(Settings(scheduler=address), ModelSettings(bundle=bundle), 1)
    with opening as scorer, pytest.raises(Unavailable, match=address):
        next(scorer.measure(list_images([sample.folder])))


def test_workers_of_one_machine_spread_over_its_gpus(tmp_path):
    claims = [claim_gpu(["a", "b"], tmp_path) for _ in range(3)]
    assert [index for index, _ in claims] == [0, 1, 0]
    claims[1][1].release()
    assert claim_gpu(["b", "a"], tmp_path)[0] == 0


def test_with_no_scheduler_no_extra_is_imported():
    modules = (
        "monitor.cli, monitor.cluster.open_scorer, monitor.daemon.service, monitor.daemon.streams"
    )
    code = f"import sys, {modules}, monitor.backfill.listing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"dask", "distributed", "redis", "av", "s3fs", "psycopg"} & set(loaded)
