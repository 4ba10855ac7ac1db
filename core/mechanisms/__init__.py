"""A mechanism is a row of `table.py`: one object that meets the protocol of `rule.py`."""
