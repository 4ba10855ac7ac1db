"""The Speed tab's figures."""

from functools import partial

from .. import Figure
from . import costs
from .race import race

FIGURES = (
    Figure("prefill", "From which length is it faster?", partial(race, mode="prefill")),
    Figure("train", "And in training, with the backward pass?", partial(race, mode="train")),
    Figure("decode", "What does one more token cost?", partial(race, mode="decode")),
    Figure("state", "What must be kept between tokens?", costs.kept),
    Figure("memory", "How much memory does prefill take?", partial(costs.peak, mode="prefill")),
    Figure("train-memory", "How much memory does training take?", partial(costs.peak, mode="train")),
    Figure("forms", "Which of the three forms is fastest?", costs.forms),
    Figure("chunks", "How large should a chunk be?", costs.chunks),
    Figure("floor", "How near is it to the hardware's limit?", costs.floor),
)
