"""The delta rule in Triton. `ops.py` is the way in."""
