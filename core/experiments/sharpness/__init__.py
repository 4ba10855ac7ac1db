"""How sharp the attention weights are."""
