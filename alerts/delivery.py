"""Delivers the outbox's notifications: in order, at least once, and marked only after success."""

import logging
import time
from collections.abc import Callable, Collection

from sqlalchemy import Connection

from alerts.channels.base import Channel, Undelivered
from storage import alerting
from storage.database import Database
from storage.records import Notification

log = logging.getLogger(__name__)

MAX_BACKOFF_SECONDS = 60


class Courier:
    """Delivers one channel's notifications, so that a receiver that is down holds up no other."""

    def __init__(
        self,
        database: Database,
        stream_ids: Collection[int],
        channel: Channel,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.channel = channel
        self.pending = self.rejected = 0
        self.problem: str | None = None
        self._database = database
        self._stream_ids = stream_ids
        self._clock = clock
        self._retry_at = self._remind_at = 0.0
        self._unrecorded: tuple[Notification, alerting.Delivery, str | None] | None = None

    def count(self, connection: Connection) -> None:
        """Updates `pending`. Call it in each transaction that writes to the queue.

        Those transactions take turns, so an older count never overwrites a newer one.
        """
        self.pending = alerting.count_pending(connection, self._stream_ids, self.channel.name)

    def deliver_next(self) -> bool:
        """Try the oldest notification, if one is due. Returns whether one was tried."""
        self._record()
        with self._database.reading() as connection:
            queue = (connection, self._stream_ids, self.channel.name)
            pending = alerting.count_pending(*queue)
            notification = alerting.oldest_pending(*queue) if pending else None
        # `self.pending` is wrong if the transaction that set it was rolled back.
        if pending != self.pending:
            with self._database.writing() as connection:
                self.count(connection)
        if notification is None or self._clock() < self._retry_at:
            return False
        self._unrecorded = (notification, *self._attempt(notification))
        self._record()
        return True

    def drain(self, seconds: float) -> None:
        """Deliver what waits, until one fails or the time is up."""
        deadline, self._retry_at = self._clock() + seconds, 0.0
        while self.deliver_next() and not self._retry_at and self._clock() < deadline:
            pass

    def remind(self) -> None:
        """Repeat what still fires, if the channel needs that. Call from the delivering thread."""
        if not self.channel.remind_every or self._clock() < self._remind_at:
            return
        with self._database.reading() as connection:
            # A reminder must not overtake the messages that led up to it.
            if alerting.count_pending(connection, self._stream_ids, self.channel.name):
                return
            messages = alerting.firing_messages(connection, self._stream_ids)
        self._remind_at = self._clock() + self.channel.remind_every
        try:
            for message in messages:
                self.channel.send(message)
        except Undelivered as error:
            log.warning("%s missed a reminder (%s)", self.channel.name, error)
            self._failed(error)
        else:
            self.problem = None

    def _record(self) -> None:
        """Stores the last attempt's outcome.

        Nothing more is sent until this works, or a full disk would page someone without end.
        """
        if self._unrecorded:
            with self._database.writing() as connection:
                alerting.record_attempt(connection, *self._unrecorded)
                self.count(connection)
            self._unrecorded = None

    def _failed(self, error: Undelivered) -> None:
        self.problem = f"alerts are not reaching {self.channel.name} ({error})"

    def _attempt(self, notification: Notification) -> tuple[alerting.Delivery, str | None]:
        try:
            self.channel.send(notification.payload)
        except Undelivered as error:
            if not error.retry:
                log.error("%s rejected a notification (%s)", self.channel.name, error)
                self.problem, self.rejected = None, self.rejected + 1
                return "rejected", str(error)
            wait = min(2**notification.attempts, MAX_BACKOFF_SECONDS)
            self._retry_at = self._clock() + wait
            log.warning("%s failed (%s); trying again in %d s", self.channel.name, error, wait)
            self._failed(error)
            return "pending", str(error)
        self.problem = None
        return "delivered", None
