"""Tracks which recipients of an Apprise URL have a message, so that a retry skips them."""

import hashlib
from typing import Any

from apprise.plugins.email import NotifyEmail

from alerts.channels.base import ONLY, REACHED
from alerts.message import Message


class Recipients:
    """Stands in for a plugin's own record of deliveries, which lasts for one call only."""

    def __init__(self, service: Any, message: Message) -> None:
        self.reached: set[str] = set(message.get(REACHED, ()))
        self.held_back = False
        """Whether one was skipped because it still waits for an earlier message."""
        self._service, self._only = service, message.get(ONLY)
        service.is_delivered, service.mark_delivered = self._skips, self._mark
        if isinstance(service, NotifyEmail):
            _mail_each_alone(service)

    def _skips(self, key: object, per_message: bool = False) -> bool:
        if (name := self._name(key, per_message)) is None:
            return False
        if name in self.reached:
            return True
        held = self._only is not None and name not in self._only
        self.held_back |= held
        return held

    def _mark(self, key: object, per_message: bool = False) -> None:
        if name := self._name(key, per_message):
            self.reached.add(name)

    def _name(self, key: object, per_message: bool) -> str | None:
        """A hash, since a recipient can be a token."""
        if type(key) is object:  # Apprise's mark for "all of them".
            return None
        # A place in the list means someone else once the URL has been edited.
        among = self._service.url(privacy=True) if isinstance(key, int) else ""
        named = repr((self._service._slot(key, per_message), among))
        return hashlib.sha256(named.encode()).hexdigest()[:16]


def _mail_each_alone(service: Any) -> None:
    """A mail that one of its `cc` refuses counts as failed, though all the others have it."""
    copied = (service.cc | service.bcc) - {address for _, address in service.targets}
    service.targets += [(service.names.get(each, False), each) for each in sorted(copied)]
    service.cc, service.bcc = set(), set()
