"""`kill -9` at random moments under load. KILLS=200 makes it a long run."""

import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import cycle, islice

import httpx
from redis import Redis
from sqlalchemy import func, select

from storage import tables
from tests.helpers import MONITOR, kill_and_expect_no_orphan, monitor, stored, wait_for
from tests.servers import starters

KILLS = int(os.environ.get("KILLS", 5))
MOMENTS = ("scoring", "delivering", "backfilling", "starting", "reloading")
MOMENTS += ("scoring", "backfilling", "scoring", "delivering", "reloading")
LIVE, WINDOW, BATCH, AHEAD = ("folder", "http", "redis"), 50, 10, 300


class Load:
    """The same images for each source: 100 clean ones, 100 degraded ones, and so on."""

    def __init__(self, database, paths, incoming, redis, archive):
        self._database, self._incoming, self._redis = database, incoming, redis
        pictures = [path.read_bytes() for path in paths]
        self._live, self._old = enumerate(cycle(pictures)), enumerate(cycle(pictures))
        self._archive = archive
        self.sent, self.archived, self.unanswered = [], [], []

    def scored(self, *streams):
        query = select(func.sum(tables.streams.c.scored))
        return stored(self._database, query.where(tables.streams.c.stream.in_(streams)))[0][0] or 0

    def send(self, daemon):
        """A batch, unless scoring is far behind. Returns the number of images scored."""
        scored = self.scored(*LIVE)
        if len(self.sent) < scored / len(LIVE) + AHEAD:
            for number, picture in islice(self._live, BATCH):
                self.sent.append(name := f"{number}.png")
                (self._incoming / name).write_bytes(picture)
                self._redis.xadd("frames", {"image": picture, "id": name})
                self.unanswered.append(("image", (name, picture)))
        self.post(daemon)
        return scored

    def post(self, daemon):
        """As a good sender does, it repeats what may or may not have been accepted."""
        with suppress(httpx.TransportError):
            url = "/api/v1/streams/http/images"
            if self.unanswered and daemon.post(url, files=self.unanswered).is_success:
                self.unanswered = []
        return not self.unanswered

    def grow_archive(self):
        missing = self.scored("archive") + 20 * WINDOW - len(self.archived)
        for number, picture in islice(self._old, missing):
            self.archived.append(name := f"{number}.png")
            (self._archive / name).write_bytes(picture)


def kill_under_load(daemon, load, seconds):
    killer = threading.Timer(seconds, daemon.process.kill)
    killer.start()
    while killer.is_alive():
        load.send(daemon)
        # Paces the load, so that the daemon gets a share of the cores.
        killer.join(0.005)
    kill_and_expect_no_orphan(daemon.process)


def kill_backfill(command, load, chance):
    """Returns whether it was killed before it could finish."""
    load.grow_archive()
    enough = load.scored("archive") + chance.randint(1, 5) * WINDOW
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    backfill = subprocess.Popen([*MONITOR, *map(str, command)], start_new_session=True, **quiet)
    try:
        wait_for(lambda: load.scored("archive") >= enough)
        # The kill comes at a random moment after that commit.
        time.sleep(chance.uniform(0, 0.03))
    finally:
        kill_and_expect_no_orphan(backfill)
    return backfill.returncode != 0


def test_every_accepted_image_is_in_one_window_and_every_alert_is_told(
    start_daemon, configure, bundle, db, database, incoming, receiver, sample, tmp_path
):
    chance, kills = random.Random(0), Counter()
    (archive := tmp_path / "archive").mkdir()
    backfill = ("backfill", "--bundle", bundle, "--db", db, "--stream", "archive")
    backfill += ("--window", WINDOW, archive)

    def start(*flags, **options):
        return start_daemon("--webhook", receiver.url, *flags, ready=False, **options)

    def kill(moment, load):
        if moment == "backfilling":
            return kill_backfill(backfill, load, chance)
        daemon = start(serving=moment != "starting")
        if moment == "starting":
            # The streams are opened one by one, and then what was left over is read.
            wait_for(lambda: "m/folder" in daemon.log)
            # The kill comes at a random moment of that.
            time.sleep(chance.uniform(0, 0.1))
            kill_and_expect_no_orphan(daemon.process)
        elif moment == "delivering":
            receiver.answering.clear()
            told = len(receiver.messages)
            wait_for(lambda: load.send(daemon) and len(receiver.messages) > told)
            kill_under_load(daemon, load, chance.uniform(0, 0.05))
            receiver.answering.set()
        elif moment == "reloading":
            # Each of these replaces all three sources, and the kill comes during the last.
            for done in (1, 2, 2):
                configure_streams(scan_every=chance.uniform(5, 10))
                daemon.process.send_signal(signal.SIGHUP)
                wait_for(lambda n=done: load.send(daemon) and has_reloaded(daemon, n))
            kill_under_load(daemon, load, chance.uniform(0, 0.3))
        else:
            enough = load.scored(*LIVE) + chance.randint(1, 6) * WINDOW
            wait_for(lambda: load.send(daemon) >= enough)
            kill_under_load(daemon, load, chance.uniform(0, 0.3))
        return True

    def configure_streams(scan_every):
        configure(
            f"window = {{ size = {WINDOW}, timeout = 2 }}",
            "alerts.accuracy_below = 0.8",
            'streams.folder.watch = "incoming"',
            "streams.http.http = true",
            f'streams.redis.redis = {{ url = "redis://127.0.0.1:{server.port}", key = "frames" }}',
            *(f"streams.{name}.scan_every = {scan_every}" for name in LIVE),
        )

    def has_reloaded(daemon, times):
        return daemon.log.count("Reloaded") >= times

    def queued():
        query = select(tables.notifications.c.payload).filter_by(channel="webhook:default")
        return [message for (message,) in stored(database, query.order_by("id"))]

    with starters.redis(tmp_path) as server, Redis("127.0.0.1", server.port) as redis:
        configure_streams(scan_every=10)
        load = Load(database, sample.paths, incoming, redis, archive)
        for moment in islice(cycle(MOMENTS), KILLS):
            while not kill(moment, load):
                pass
            kills[moment] += 1
        monitor(*backfill)
        # A window this small is not kept open for more images, so the last ones are stored too.
        daemon = start("--window", BATCH)
        wait_for(lambda: load.post(daemon))
        for stream in LIVE:
            daemon.wait_for_scored(len(load.sent), stream=stream)
        wait_for(lambda: redis.xpending("frames", "monitor:m:redis")["pending"] == 0)
        wait_for(lambda: not stored(database, select(tables.spool.c.id)))
        wait_for(lambda: receiver.distinct() == queued())
        assert daemon.stop() == 0

    rows = select(tables.streams.c.stream, tables.images.c.key)
    rows = rows.select_from(tables.images.join(tables.windows).join(tables.streams))
    accepted = [(stream, key) for stream in LIVE for key in load.sent]
    accepted += [("archive", key) for key in load.archived]
    found = Counter((stream, os.path.basename(key)) for stream, key in stored(database, rows))
    assert found == Counter(accepted)

    by_id = {message["id"]: message for message in queued()}
    assert all(message == by_id[message["id"]] for message in receiver.messages)
    repeats = len(receiver.messages) - len(receiver.distinct())
    assert repeats > 0
    changes = defaultdict(list)
    for message in by_id.values():
        changes[message["stream"], message["rule"]].append(message["status"])
    for statuses in changes.values():
        assert statuses == list(islice(cycle(("firing", "resolved")), len(statuses)))
    print(
        f"\n{KILLS} kills {dict(kills)}: {len(accepted):,} images, each in one window; "
        f"{len(by_id):,} alert changes, delivered in order with {repeats} repeats; no process left"
    )
