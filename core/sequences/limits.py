"""The largest sequences that are read. This loads without torch."""

MOST_TOKENS = 8192
MOST_WIDTH = 256
MOST_CHARACTERS = 100_000
