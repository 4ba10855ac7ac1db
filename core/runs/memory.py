"""How much of the host's memory this process could still take."""

from pathlib import Path

import psutil


def available_bytes() -> int:
    found = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")  # in a container, psutil sees the whole host
    if limit.exists() and (text := limit.read_text().strip()).isdigit():
        found = min(found, int(text) - psutil.Process().memory_info().rss)
    return max(0, found)
