"""The twins' scores: how much each holds, why a hybrid works, and their loss on held-out text."""

from functools import partial

from .. import Figure
from . import cuts, holding, losses

FIGURES = (
    Figure("facts", "How many facts can it hold?", holding.facts),
    Figure("states", "Does a smaller state hold less?", holding.states),
    Figure("hybrid", "Why does a hybrid work?", cuts.hybrid, wide=True),
    Figure("gap", "What do a gate, the delta rule and a hybrid win back?", losses.gap, wide=True),
    Figure("copy", "How much can each copy?", holding.copying),
    Figure("recall", "From how far back does each recall a name?", holding.distance),
    Figure("names", "How many names can it tell apart?", holding.names),
    Figure("won", "What is won back where a word needs recall?", partial(losses.gap, tasks=["repeated"])),
    Figure("won-others", "And on all other words?", partial(losses.gap, tasks=["others"])),
)
