"""A Redis stream, read in a consumer group and acknowledged once its window is stored."""

import socket
import time
import uuid
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from monitor.common.errors import MonitorError
from monitor.common.urls import redacted
from monitor.config.settings import RedisSettings
from monitor.sources.item import BrokenItem, Item, LostItem, SentItem, fingerprint, printable
from monitor.sources.live.base import Source, SourceKind, StreamContext
from monitor.sources.live.buffer import Buffer
from monitor.sources.live.redis_losses import COUNT_LOST, count_delivered

TIMEOUT_SECONDS, PAGE = 5, 1000
TURN_SECONDS = 1.9
MAX_KEY_BYTES = 1000


def _connect(settings: RedisSettings) -> Any:
    try:
        return redis.Redis.from_url(
            settings.url,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            # A read that is repeated unseen would leave its first entries with nobody.
            retry=Retry(NoBackoff(), 0),
            protocol=2,
        )
    except ValueError as error:
        raise MonitorError("the Redis URL is not like redis://HOST:6379/0") from error


def _complaint(settings: RedisSettings, error: redis.RedisError) -> str:
    return f"cannot read Redis at {redacted(settings.url)}: {error}"


class _Malformed(BrokenItem):
    transient = True


class RedisSource(Source):
    """A source that reads a Redis stream as one consumer of a group."""

    def __init__(self, settings: RedisSettings, reader: str) -> None:
        self._settings = settings
        self._where = (settings.key, settings.group or f"monitor:{reader}")
        self._consumer = f"{socket.gethostname()}:{reader}"
        self._client = _connect(settings)
        self._buffer = Buffer()
        self._held: set[str] = set()
        """The ids of entries that were fetched and are not acknowledged yet."""
        self._settled: deque[str] = deque()
        self._owed: deque[str] = deque()
        """Ids to fetch again: Redis sent them to a process that died, or the connection broke."""
        self._undelivered = 0
        self._largest = 2**22
        self._connected = False
        self._reclaim_at = 0.0

    def __str__(self) -> str:
        return f"reading {self._settings.key} at {redacted(self._settings.url)}"

    @property
    def backlog(self) -> int:
        return len(self._buffer) + len(self._owed) + self._undelivered

    def take(self, most: int) -> list[Item]:
        return self._buffer.take(most)

    def settled(self, items: Sequence[Item]) -> None:
        self._settled += [item.identity for item in items if item.identity in self._held]

    def maintain(self) -> None:
        outage = not self._connected
        try:
            if outage:
                self._join()
            self._acknowledge()
            if time.monotonic() >= self._reclaim_at:
                self._reclaim()
            # A steady feed never ends this loop, and reclaiming must still get its turn.
            deadline = time.monotonic() + TURN_SECONDS
            while self._fetch() and not self.stopping and time.monotonic() < deadline:
                self._acknowledge()
        except redis.RedisError as error:
            self._connected = False
            # Even with no server at the start, `no_data` must be able to page.
            self.recovered |= self.problem == Source.problem
            self.report(_complaint(self._settings, error))
        else:
            self.recovered |= outage
            self.report(None)

    def close(self) -> None:
        # What stays unacknowledged is in the ledger, and settles at the next start.
        with self._client, suppress(redis.RedisError):
            self._acknowledge()

    def _join(self) -> None:
        try:
            self._client.xgroup_create(*self._where, id="0", mkstream=True)
        except redis.ResponseError as error:
            if "BUSYGROUP" not in str(error):
                raise
        if "entries-added" not in self._client.xinfo_stream(self._settings.key):
            raise redis.RedisError("Redis 7 or later is needed")
        self._owed = deque(each for each in self._pending(self._consumer) if each not in self._held)
        self._connected = True

    def _pending(self, consumer: str | bytes) -> list[str]:
        ids: list[str] = []
        while page := self._client.xpending_range(
            *self._where, f"({ids[-1]}" if ids else "-", "+", PAGE, consumer
        ):
            ids += [entry["message_id"].decode() for entry in page]
        return ids

    def _reclaim(self) -> None:
        """Takes over the entries of consumers that have gone silent.

        An entry's age would not do: a live consumer holds entries until their window is stored.
        """
        key, group = self._where
        patience = self._settings.reclaim_after
        # This read returns nothing. It only shows the other consumers that we are alive.
        self._client.xreadgroup(group, self._consumer, {key: f"{2**63}-0"})
        for other in self._client.xinfo_consumers(key, group):
            dead = other["name"] != self._consumer.encode() and other["idle"] >= 1000 * patience
            if dead and other["pending"] and (ids := self._pending(other["name"])):
                self._client.xclaim(key, group, self._consumer, 0, ids, justid=True)
                self._owed += [each for each in ids if each not in self._held]
        self._reclaim_at = time.monotonic() + min(patience / 4, 5)

    def _acknowledge(self) -> None:
        if ids := list(self._settled.copy()):
            self._client.xack(*self._where, *ids)
            for _ in ids:
                self._held.discard(self._settled.popleft())

    def _fetch(self) -> bool:
        """Returns whether there may be more."""
        key, group = self._where
        room = min(self._buffer.room_for(self._largest), PAGE)
        commands = self._client.pipeline()
        commands.eval(COUNT_LOST, 1, key, group)
        owed = list(islice(self._owed, room))
        for entry_id in owed:
            commands.xrange(key, entry_id, entry_id)
        if room and not owed:
            commands.xreadgroup(group, self._consumer, {key: ">"}, room)
        commands.xinfo_groups(key)
        (lost, accounted, undelivered), *replies, groups = commands.execute()
        if lost:
            self._buffer.put(LostItem(str(uuid.uuid4()), time.time(), images=lost))
        if owed:
            fields = (found[0][1] if found else None for found in replies)
            items = list(map(self._item, owed, fields))
        else:
            entries = replies[0][0][1] if any(replies) else []
            items = [self._item(entry_id.decode(), each) for entry_id, each in entries]
            undelivered = undelivered - room if len(items) == room else 0
        for item in items:
            self._held.add(item.identity)
            self._buffer.put(item)
        for _ in owed:
            self._owed.popleft()
        self._undelivered = max(undelivered, 0)
        self._largest = max((item.size for item in items), default=self._largest)
        if items and not owed and accounted is not None:
            count_delivered(self._client, key, group, groups, accounted + len(items))
        return bool(items)

    def _item(self, entry_id: str, fields: dict[bytes, bytes] | None) -> Item:
        made_at = min(int(entry_id.partition("-")[0]) / 1000, time.time())
        if fields is None:
            return LostItem(entry_id, made_at)
        if (data := fields.get(self._settings.field.encode())) is None:
            return _Malformed(
                entry_id, made_at, reason=f"the entry has no field {self._settings.field!r}"
            )
        key = printable(fields.get(b"id", b"")[:MAX_KEY_BYTES].decode(errors="surrogateescape"))
        # Entry ids come round again when a producer numbers them and its stream is made anew.
        stamp = fingerprint(data)
        return SentItem(key or entry_id, made_at, "", stamp, 0, len(data), data, entry_id)


class Kind(SourceKind[RedisSettings]):
    """Probes and opens a Redis stream."""

    def check(self) -> None:
        _connect(self.options).close()

    def probe(self) -> str:
        try:
            with _connect(self.options) as client:
                return f"{self.options.key} has {client.xlen(self.options.key)} entries"
        except redis.RedisError as error:
            raise MonitorError(_complaint(self.options, error)) from error

    def open(self, context: StreamContext) -> Source:
        return RedisSource(self.options, f"{context.stream.model}:{context.stream.stream}")
