"""The maths, the mechanisms and the experiments. Nothing here draws."""
