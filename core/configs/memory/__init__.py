"""Settings of the Memory experiments: the probes, the user's facts, and the trained models."""

from linlens.core.configs.memory.facts import FactsConfig
from linlens.core.configs.memory.recall import RecallConfig
from linlens.core.configs.memory.training import SweepConfig, TrainConfig

__all__ = ["FactsConfig", "RecallConfig", "SweepConfig", "TrainConfig"]
