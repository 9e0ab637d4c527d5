"""Delivers the outbox's notifications: in order, at least once, and marked only after success."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from alerts.channels.base import ONLY, REACHED, Blame, Channel, Undelivered
from storage import alerting
from storage.database import Database
from storage.records import Notification

log = logging.getLogger(__name__)

MAX_BACKOFF_SECONDS = 60
TRIES_BEFORE_PASSING, MOST_PASSED = 3, 20
"""How often an unclear refusal is tried before later messages are, and how many a round passes."""

Outcome = tuple[Notification, alerting.Delivery, str | None]


@dataclass
class _Round:
    """One walk along the queue. It goes on past a failure only if later messages may fare better.

    They may if some recipients were reached, or if it was just this message that was refused.
    """

    after: int = 0
    """The last notification that was left waiting."""
    over: bool = False
    keeping_up: frozenset[str] | None = None
    """The recipients that have all the waiting messages so far. None is everyone."""
    refused: list[tuple[Notification, str]] = field(default_factory=list)
    """Unclear refusals. They prove to be final if the next message is taken."""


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
        self._round = _Round()
        self._unrecorded: list[Outcome] = []

    def count(self, connection: Connection) -> None:
        """Updates `pending`. Call it in each transaction that writes to the queue.

        Those transactions take turns, so an older count never overwrites a newer one.
        """
        self.pending = alerting.count_pending(connection, self._stream_ids, self.channel.name)

    def deliver_next(self) -> bool:
        """Try the next notification, if one is due. Returns whether one was tried."""
        self._record()
        with self._database.reading() as connection:
            pending = alerting.count_pending(connection, self._stream_ids, self.channel.name)
            notification = self._next_due(connection) if pending else None
        # `self.pending` is wrong if the transaction that set it was rolled back.
        if pending != self.pending:
            with self._database.writing() as connection:
                self.count(connection)
        if notification is None:
            return False
        self._attempt(notification)
        self._record()
        return True

    def drain(self, seconds: float) -> None:
        """Deliver what waits, in one round, until that ends or the time is up."""
        deadline, self._round = self._clock() + seconds, _Round()
        while self.deliver_next() and self._clock() < deadline:
            if self._round.after:
                self._retry_at = max(self._retry_at, deadline)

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
                for outcome in self._unrecorded:
                    alerting.record_attempt(connection, *outcome)
                self.count(connection)
            self._unrecorded = []

    def _failed(self, error: Undelivered) -> None:
        self.problem = f"alerts are not reaching {self.channel.name} ({error})"

    def _next_due(self, connection: Connection) -> Notification | None:
        queue, walk = (connection, self._stream_ids, self.channel.name), self._round
        while not walk.over and (notification := alerting.oldest_pending(*queue, walk.after)):
            reached = notification.payload.get(REACHED, ())
            if walk.keeping_up is None or not walk.keeping_up.issubset(reached):
                return notification
            walk.after = notification.id
        # Only a message that is taken right after a refusal shows that the receiver was well.
        walk.over |= bool(walk.refused)
        if not walk.after or self._clock() < self._retry_at:
            return None
        self._round = _Round()
        return alerting.oldest_pending(*queue)

    def _attempt(self, notification: Notification) -> None:
        keeping_up = self._round.keeping_up
        only = {} if keeping_up is None else {ONLY: keeping_up}
        try:
            self.channel.send(notification.payload | only)
        except Undelivered as error:
            if error.reached:
                self._reject_refused()
            if error.blame is Blame.MESSAGE:
                self._reject(notification, str(error))
            else:
                self._leave_waiting(notification, error)
        else:
            self._reject_refused()
            self._unrecorded.append((notification, "delivered", None))
        if not self._round.after:
            self.problem = None

    def _leave_waiting(self, notification: Notification, error: Undelivered) -> None:
        walk = self._round
        if not walk.after:
            wait = min(2**notification.attempts, MAX_BACKOFF_SECONDS)
            self._retry_at = self._clock() + wait
            log.warning("%s failed (%s); trying again in %d s", self.channel.name, error, wait)
            self._failed(error)
        if error.reached:
            payload = notification.payload | {REACHED: sorted(error.reached)}
            notification = replace(notification, payload=payload)
            walk.keeping_up = error.reached & (walk.keeping_up or error.reached)
            walk.over = not walk.keeping_up
        elif error.blame is Blame.UNCLEAR and walk.keeping_up is None:
            too_soon = not walk.refused and notification.attempts + 1 < TRIES_BEFORE_PASSING
            walk.refused.append((notification, str(error)))
            walk.over = too_soon or len(walk.refused) > MOST_PASSED
        else:
            walk.over = True
        walk.after = notification.id
        self._unrecorded.append((notification, "pending", str(error)))

    def _reject_refused(self) -> None:
        if refused := self._round.refused:
            self._round = _Round()
            for notification, reason in refused:
                self._reject(notification, reason)

    def _reject(self, notification: Notification, reason: str) -> None:
        log.error("%s rejected a notification (%s)", self.channel.name, reason)
        self.rejected += 1
        self._unrecorded.append((notification, "rejected", reason))
