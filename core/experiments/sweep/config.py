"""Settings of the sweep."""

from dataclasses import dataclass

from ...runs import InputError, option
from ...runs.units import multiple
from ..options import CPU_WORK, GPU_WORK, mechanisms_option
from ..train.config import TASKS, Training


@dataclass(frozen=True)
class SweepConfig(Training):
    mechanisms: tuple[str, ...] = mechanisms_option(
        ("softmax", "recency", "window", "elu", "identity", "gated", "selective", "delta", "gated_delta"),
        "The mechanisms to train, in this order",
    )
    dims: tuple[int, ...] = option(
        (8, 16, 32), "The sizes d of a head", label="Head dimensions d", low=2, high=128, most=6
    )
    tasks: tuple[str, ...] = option(TASKS, "The tasks", choices=TASKS)
    seeds: int = option(3, "Models trained at each learning rate", low=1, high=8)
    learning_rates: tuple[float, ...] = option(
        (0.003, 0.01, 0.03), "The best of these is chosen on validation data", low=0, high=1, most=6
    )
    seconds: int = option(
        600,
        "Start no further mechanism or dimension after this long",
        label="Time limit, s",
        low=1,
        high=86400,
    )

    def check(self) -> None:
        self.check_size(on_gpu=self.device != "cpu")

    def check_size(self, on_gpu: bool) -> None:
        models = len(self.tasks) * self.seeds * len(self.learning_rates)
        work = self.check_training(self.mechanisms, self.dims, self.tasks, models)
        if (excess := work / (10 * GPU_WORK if on_gpu else 30 * CPU_WORK)) > 1:
            raise InputError(
                f"this sweep is {multiple(excess)} times the most work allowed on a "
                f"{'GPU' if on_gpu else 'CPU'}; ask for fewer mechanisms, dims, tasks, seeds, "
                "learning rates or steps"
            )
