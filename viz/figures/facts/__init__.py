"""The user's facts: in a state, which come back and why; in a model's prompt, how many and from where."""

from functools import partial

from .. import Figure
from . import asked, filling, reads

_in_state = partial(Figure, when=lambda result: not result.config.get("model"))
_in_prompt = partial(Figure, when=lambda result: result.config.get("model"))

FIGURES = (
    _in_state("reads", "Which facts come back?", reads.table, wide=True),
    _in_state("leaks", "What leaked into the read?", reads.leaks),
    _in_state("state", "What does the state look like as it fills?", filling.state, wide=True),
    _in_state("recalled", "How much is still recalled along the way?", filling.recalled),
    _in_state("rank", "When does the state run out of directions?", filling.rank),
    _in_prompt("count", "How many facts can the model look up?", asked.against_count),
    _in_prompt("position", "Does it matter where the fact stands?", asked.against_position),
    _in_prompt("answers", "Which facts does it get right?", asked.table, wide=True),
)
