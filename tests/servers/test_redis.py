"""Against a real redis-server."""

import socket
from contextlib import closing

import pytest
from redis import Redis

from monitor.config.settings import RedisSettings, StreamSettings
from monitor.sources.item import LostItem
from monitor.sources.live import buffer
from monitor.sources.live.kinds import kind_of
from monitor.sources.live.redis import RedisSource
from tests.driver import Driver
from tests.helpers import figures, json_lines, wait_for
from tests.servers import starters

GROUP = "monitor:m:s"
# As docs/sources.md gives them.
PERMISSIONS = (
    "~frames +select +multi +exec +eval +xlen +xrange +xinfo +xgroup|create +xgroup|setid "
    "+xreadgroup +xpending +xclaim +xack"
)


@pytest.fixture
def server(tmp_path):
    with starters.redis(tmp_path) as server:
        yield server


@pytest.fixture
def client(server):
    with Redis("127.0.0.1", server.port) as client:
        yield client


@pytest.fixture
def add(client, sample):
    def add(start, stop):
        for path in sample.paths[start:stop]:
            client.xadd("frames", {"image": path.read_bytes(), "id": path.name})

    return add


@pytest.fixture
def start(database, scorer, server):
    def start(size=100, **more):
        source = {"url": f"redis://127.0.0.1:{server.port}", "key": "frames", **more}
        return Driver(database, scorer, StreamSettings(redis=source, window={"size": size}))

    return start


def pending(client):
    return client.xpending("frames", GROUP)["pending"]


def test_the_daemon_rides_out_a_restart_of_redis(
    start_daemon, configure, db, server, client, add, sample
):
    url = f"redis://default:s3cret@127.0.0.1:{server.port}"
    configure(f'streams.s.redis = {{ url = "{url}", key = "frames" }}')
    add(0, 150)
    daemon = start_daemon()
    daemon.wait_for_scored(100)
    wait_for(lambda: pending(client) == 50)
    server.stop()
    daemon.wait_for_metric("source_up", 0)
    assert "cannot read Redis" in daemon.get("/readyz").text
    server.start()
    add(150, 200)
    daemon.wait_for_scored(200)
    wait_for(lambda: pending(client) == 0)
    assert figures(json_lines("export", "--db", db)) == sample.figures
    assert "s3cret" not in daemon.log


def test_a_crash_between_commit_and_acknowledgement_counts_nothing_twice(
    start, add, client, sample
):
    add(0, 150)
    start().step()
    assert pending(client) == 150
    add(150, 200)
    stream = start()
    stream.expect(*(path.name for path in sample.paths))
    assert (figures(stream.windows()), pending(client)) == (sample.figures, 0)


def test_a_dead_consumers_entries_are_reclaimed_and_a_live_ones_are_not(
    start, add, client, sample, monkeypatch
):
    add(0, 10)
    first = start(reclaim_after=0.2)
    first.step()
    (consumer,) = client.xinfo_consumers("frames", GROUP)
    ids = [entry for entry, _ in client.xrange("frames")]
    client.xclaim("frames", GROUP, consumer["name"], 0, ids, idle=7_200_000)

    def silence():
        return client.xinfo_consumers("frames", GROUP)[0]["idle"]

    def shows_life():
        before = silence()
        first.step()
        return silence() < before

    wait_for(shows_life)
    monkeypatch.setattr(socket, "gethostname", lambda: "another-container")
    patient = start(size=10, reclaim_after="1h")
    patient.run_for()
    assert patient.totals.scored == 0
    start(size=10, reclaim_after=0.2).expect(*(path.name for path in sample.paths[:10]))
    assert pending(client) == 0


def test_trimmed_entries_count_as_lost_once(start, add, client):
    add(0, 5)
    client.xtrim("frames", 3, approximate=False)
    start().step()
    add(5, 20)
    client.xtrim("frames", 10, approximate=False)
    stream = start(size=10)
    stream.run_until(lambda: stream.totals.scored == 10)
    # Two went before the group was made. Three were in an open window, and five never delivered.
    assert stream.totals.lost == 8
    add(20, 32)
    client.xtrim("frames", 10, approximate=False)
    stream = start(size=10)
    stream.run_until(lambda: stream.totals.scored == 20)
    stream.run_for()
    assert (stream.totals.lost, pending(client)) == (10, 0)


@pytest.mark.parametrize("deleted", [[5], [6], [9], [14], [7, 8, 12, 14], range(5, 15)])
@pytest.mark.parametrize("room", [2, 100])
def test_deleted_entries_count_as_lost_once_unless_they_were_read(
    server, client, monkeypatch, deleted, room
):
    monkeypatch.setattr(buffer, "MAX_ITEMS", room)
    settings = RedisSettings(url=f"redis://127.0.0.1:{server.port}", key="frames")

    def read_on():
        """Each turn is that of a new process."""
        images = lost = 0
        while True:
            with closing(RedisSource(settings, "m:s")) as source:
                source.maintain()
                source.settled(items := source.take(99))
                assert source.problem is None
            if not items:
                return images, lost
            lost += sum(item.images for item in items if isinstance(item, LostItem))
            images += sum(not isinstance(item, LostItem) for item in items)

    ids = [client.xadd("frames", {"image": b"x"}) for _ in range(5)]
    assert read_on() == (5, 0)
    ids += [client.xadd("frames", {"image": b"x"}) for _ in range(10)]
    client.xdel("frames", ids[2], *(ids[index] for index in deleted))
    assert read_on() == (10 - len(deleted), len(deleted))
    client.xadd("frames", {"image": b"x"})
    assert read_on() == (1, 0)


def test_the_documented_permissions_are_enough(start, server, client, add, monkeypatch):
    client.execute_command("ACL", "SETUSER", "monitor", "on", ">s3cret", *PERMISSIONS.split())
    client.select(1)
    url = f"redis://monitor:s3cret@127.0.0.1:{server.port}/1"
    add(0, 3)
    settings = StreamSettings(redis={"url": url, "key": "frames"})
    assert kind_of("m/s", settings).probe() == "frames has 3 entries"
    start(url=url).step()
    add(3, 6)
    client.xdel("frames", client.xrange("frames")[4][0])
    monkeypatch.setattr(socket, "gethostname", lambda: "another-container")
    stream = start(size=5, url=url, reclaim_after=0.2)
    stream.run_until(
        lambda: stream.source.problem or (stream.totals.scored and not pending(client))
    )
    assert (stream.source.problem, stream.totals.scored, stream.totals.lost) == (None, 5, 1)


def test_a_backlog_stays_in_redis_and_is_counted(start, add, client, sample, monkeypatch):
    monkeypatch.setattr(buffer, "MAX_ITEMS", 20)
    add(0, 200)
    stream = start()
    for _ in range(2):
        stream.source.maintain()
    assert (stream.source.backlog, pending(client)) == (200, 20)
    stream.run_until(lambda: stream.totals.scored == 200)
    assert figures(stream.windows()) == sample.figures


def test_an_entry_with_no_image_is_unreadable_and_a_deleted_stream_is_joined_again(
    start, client, add
):
    entry = client.xadd("frames", {"picture": b"x"}).decode()
    stream = start(size=1)
    stream.step()
    client.delete("frames")
    add(0, 1)
    stream.expect("00000.png", unreadable=[entry])


def test_a_feed_that_never_runs_dry_is_up_and_can_page(start, add, monkeypatch):
    stream = start()
    fetch = stream.source._fetch
    monkeypatch.setattr(stream.source, "_fetch", lambda: add(0, 1) or fetch() or True)
    stream.source.maintain()
    assert (stream.source.problem, stream.source.recovered) == (None, True)
