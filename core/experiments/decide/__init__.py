"""KV cache against state, for a model's shape."""
