"""What a fixed state holds and forgets, without training."""
