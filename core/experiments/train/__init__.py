"""Tiny models trained on associative recall: the task, the model, and the loop."""
