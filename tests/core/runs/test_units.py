from linlens.core.runs import units


def test_sizes():
    assert [units.size(n) for n in (0, 1023, 1536, 2**34, 2**52)] == [
        "0 bytes",
        "1,023 bytes",
        "1.5 KiB",
        "16 GiB",
        "4,096 TiB",
    ]


def test_durations():
    assert [units.duration(ms) for ms in (0.00412, 0.25, 12.34, 1500)] == [
        "4.12 µs",
        "250 µs",
        "12.3 ms",
        "1.5 s",
    ]
