from concurrent.futures import ThreadPoolExecutor

from linlens.core.runs.cache import BoundedCache


def test_what_was_used_longest_ago_goes_first():
    cache = BoundedCache(most_bytes=10, most_entries=9)
    cache.put("a", 1, 4)
    cache.put("b", 2, 4)
    cache.get("a")
    cache.put("c", 3, 4)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]
    cache.put("d", 4, 99)
    assert [cache.get(key) for key in "acd"] == [None, None, 4]


def test_threads_get_only_their_own_values_and_the_bound_holds():
    cache = BoundedCache(most_bytes=100, most_entries=5)

    def use(key):
        cache.put(key, -key)
        return cache.get(key) in (None, -key)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(2000)))
    assert sum(cache.get(key) is not None for key in range(2000)) == 5
