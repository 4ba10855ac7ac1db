"""Whether a model still copies once heads are swapped."""
