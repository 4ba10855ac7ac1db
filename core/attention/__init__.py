"""The maths, and nothing else. Read `forms.py` first; `calls.py` has the public calls."""
