"""Which of the user's own facts come back from a state."""
