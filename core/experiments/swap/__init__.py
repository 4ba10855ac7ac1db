"""What swapping heads does to a model's predictions."""
