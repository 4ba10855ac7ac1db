"""Read the user's facts, and hand them to one of two jobs: `hashing` into a state, or `asking` a model."""

from dataclasses import replace

from ...runs import Result, Steps
from ...runs.device import pick_device
from . import asking, hashing
from .config import FactsConfig


def steps(config: FactsConfig) -> Steps:
    parsed, charset = config.facts()
    job = asking if config.model else hashing
    for step in job.steps(config, parsed, pick_device(config.device)):
        if isinstance(step, Result):
            step = replace(step, extra=step.extra | {"reading": config.reading(parsed, charset)})
            step = step.noted(charset=charset)
        yield step
