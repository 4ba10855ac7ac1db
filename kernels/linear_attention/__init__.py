"""Linear attention in Triton. `ops.py` is the way in, and `forward.py` the place to start reading."""
