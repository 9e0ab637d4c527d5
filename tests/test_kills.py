"""`kill -9` at random moments under load. KILLS=200 makes it a long run."""

import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from itertools import count

import httpx
from redis import Redis
from sqlalchemy import select

from storage import tables
from tests import servers
from tests.helpers import wait_for

KILLS = int(os.environ.get("KILLS", 4))


def test_every_accepted_image_is_in_one_window_and_every_alert_is_told(
    start_daemon, configure, database, incoming, receiver, sample, tmp_path
):
    pictures, chance = [path.read_bytes() for path in sample.paths], random.Random(0)
    sent, enough, daemons = [], threading.Event(), []

    def post(client, name, picture):
        with suppress(httpx.TransportError):
            url = f"http://{daemons[-1].address}/api/v1/streams/http/images"
            return client.post(url, params={"id": name}, content=picture).is_success

    def feed(redis):
        with httpx.Client(trust_env=False) as client:
            for number in count():
                if enough.is_set():
                    return
                name, picture = f"{number}.png", pictures[number % 200]
                (incoming / name).write_bytes(picture)
                redis.xadd("frames", {"image": picture, "id": name})
                wait_for(lambda: post(client, name, picture))  # noqa: B023
                sent.append(name)

    def stored(query):
        with database.reading() as connection:
            return connection.execute(query).all()

    def queued_ids():
        query = select(tables.notifications.c.payload).filter_by(channel="webhook:default")
        return {each["id"] for (each,) in stored(query)}

    with servers.redis(tmp_path) as server, Redis("127.0.0.1", server.port) as redis:
        configure(
            "window = { size = 50, timeout = 2 }",
            'streams.folder.watch = "incoming"',
            "streams.http.http = true",
            f'streams.redis.redis = {{ url = "redis://127.0.0.1:{server.port}", key = "frames" }}',
        )
        daemons.append(start_daemon("--webhook", receiver.url))
        feeder = threading.Thread(target=feed, args=[redis])
        feeder.start()
        try:
            for _ in range(KILLS):
                time.sleep(chance.uniform(0.5, 3))
                daemons[-1].stop(signal.SIGKILL)
                daemons.append(start_daemon("--webhook", receiver.url))
            wait_for(lambda: receiver.messages)
        finally:
            enough.set()
            feeder.join()
        for stream in ("folder", "http", "redis"):
            daemons[-1].wait_for_scored(len(sent), stream=stream)
        queued = queued_ids()
        daemons[-1].wait_for_metric("pending_notifications", 0, channel="webhook:default")
        assert queued <= {each["id"] for each in receiver.messages} <= queued_ids()
        assert daemons[-1].stop() == 0

    assert Counter(key for (key,) in stored(select(tables.images.c.key))) == dict.fromkeys(sent, 3)
