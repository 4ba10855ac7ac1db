"""`train` for every mechanism, head dimension and task."""
