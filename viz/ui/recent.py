"""The newest packed results, by a hash of their contents, so that a browser seldom has to send one back.

Nothing depends on it: a server that lacks a result says so, and the browser then sends its own copy.
"""

import hashlib
import threading

MOST_BYTES = 32 * 2**20
_kept: dict[str, str] = {}  # the oldest first
_lock = threading.Lock()


def keep(packed: str) -> str:
    key = hashlib.sha256(packed.encode()).hexdigest()
    with _lock:
        _kept[key] = _kept.pop(key, packed)
        while sum(map(len, _kept.values())) > MOST_BYTES:
            del _kept[next(iter(_kept))]
    return key


def find(key: str) -> str | None:
    return _kept.get(key)
