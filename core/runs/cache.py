"""A cache that is bounded in bytes and in entries, and safe between threads."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class BoundedCache(Generic[T]):
    """Drops what was used longest ago, but always keeps the newest entry.

    Keys are made from content, so one visitor can only get back what their own input would have computed.
    Values are shared: nothing may change one.
    """

    def __init__(self, most_bytes: int, most_entries: int) -> None:
        self._most_bytes, self._most_entries = most_bytes, most_entries
        self._entries: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._lock, self._held = threading.Lock(), 0

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: T, size: int = 0) -> T:
        with self._lock:
            self._held += size - self._entries.pop(key, (value, 0))[1]
            self._entries[key] = value, size
            while len(self._entries) > (1 if self._held > self._most_bytes else self._most_entries):
                self._held -= self._entries.popitem(last=False)[1][1]
        return value
