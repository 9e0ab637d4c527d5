"""Holds the images that a source has fetched, until the scoring thread takes them."""

import threading
from collections import deque

from monitor.sources.item import Item
from monitor.sources.live.base import BUFFER_BYTES

MAX_ITEMS = 20_000


class Buffer:
    """A queue of images between two threads, bounded in number and in bytes."""

    def __init__(self) -> None:
        self._items: deque[Item] = deque()
        self._bytes = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    def room_for(self, size: int) -> int:
        """How many more images of this size fit. An empty buffer takes one of any size."""
        room = min((BUFFER_BYTES - self._bytes) // max(size, 1), MAX_ITEMS - len(self))
        return max(room, 0 if self._items else 1)

    def put(self, item: Item) -> None:
        with self._lock:
            self._items.append(item)
            self._bytes += item.size

    def take(self, most: int) -> list[Item]:
        with self._lock:
            items = [self._items.popleft() for _ in range(min(most, len(self)))]
            self._bytes -= sum(item.size for item in items)
        return items
