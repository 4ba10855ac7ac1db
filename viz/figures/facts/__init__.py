"""The user's facts: which come back, why one read went as it did, and how the state filled."""

from .. import Figure
from . import filling, reads

FIGURES = (
    Figure("reads", "Which facts come back?", reads.table),
    Figure("leaks", "What leaked into the read?", reads.leaks),
    Figure("state", "What does the state look like as it fills?", filling.state, wide=True),
    Figure("recalled", "How much is still recalled along the way?", filling.recalled),
    Figure("rank", "When does the state run out of directions?", filling.rank),
)
