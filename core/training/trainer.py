"""AdamW on one net, or on several side by side, each with its own data and learning rate."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from time import monotonic
from typing import Any, cast

import torch
from torch import Tensor

from ..runs.device import captured
from .net import Net

_BETAS, _DECAY, _WARM_UP = (0.9, 0.95), 0.1, 1 / 40
_REPORT_SECONDS = 0.25
_STREAMS = 16


def schedule(step: int, steps: int) -> float:
    """The part of the peak rate: a short rise, a plateau, and a straight fall over the last third."""
    return min((step + 1) / max(1, _WARM_UP * steps), 1, 3 * (steps - step) / steps)


def dtype_on(device: torch.device) -> torch.dtype:
    half = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if half else torch.float32


def precision(device: torch.device) -> AbstractContextManager[Any]:
    dtype = dtype_on(device)
    return torch.autocast(device.type, dtype, dtype != torch.float32, cache_enabled=False)


class Trainer:
    """`batches(step)` gives tensors with a row for each net, and `loss(net, *its rows)` that net's loss.

    With `graphs`, a GPU replays the whole step as a CUDA graph. Small nets leave it mostly idle, so there
    they share it, on several streams.
    """

    def __init__(
        self,
        nets: Sequence[Net],
        rates: Sequence[float],
        steps: int,
        batches: Callable[[int], Sequence[Tensor]],
        loss: Callable[..., Tensor],
        graphs: bool,
    ) -> None:
        self.nets, self.steps, self._batches, self._loss_of = nets, steps, batches, loss
        self.device = device = nets[0].embed.weight.device
        self.losses = torch.zeros(steps, len(nets), device=device)
        self._batch = [x.to(device, copy=True) for x in batches(0)]
        self._latest = torch.zeros(len(nets), device=device)
        self._peaks = torch.tensor(peaks := list(dict.fromkeys(rates)), device=device)
        self._rates = torch.zeros_like(self._peaks)
        groups: dict[tuple[int, float], list[Tensor]] = {}
        for net, rate in zip(nets, rates, strict=True):
            for name, x in net.named_parameters():
                decay = _DECAY * (x.ndim == 2 and name.endswith("weight"))
                groups.setdefault((peaks.index(rate), decay), []).append(x)
        given = [
            {"params": x, "lr": self._rates[i], "weight_decay": decay} for (i, decay), x in groups.items()
        ]
        self._adam = torch.optim.AdamW(given, betas=_BETAS, fused=True, capturable=device.type == "cuda")
        many = device.type == "cuda" and len(nets) > 1
        self._streams = [torch.cuda.Stream(device) for _ in range(_STREAMS * many)]

        # The rates are still 0, so these first steps only make the optimiser's tensors, which are cleared.
        self._run: Callable[[], None] = self._step
        self.graphs = False
        self._step()
        if graphs and device.type == "cuda":
            with suppress(RuntimeError, ValueError):  # a registered function may read a number back
                self._run, self.graphs = captured(self._step, 1, device).replay, True
        for state in self._adam.state.values():
            for x in state.values():
                x.zero_()

    @property
    def done(self) -> int:
        """By the optimiser's own count, which holds wherever Ctrl-C strikes."""
        return int(self._adam.state[self.nets[0].embed.weight]["step"])

    def run(self) -> Iterator[int]:
        """Train on from `done`, yielding the number of steps done a few times a second, and at the end."""
        reported = monotonic()
        for number in range(self.done, self.steps):
            self.step(number)
            if self.device.type == "cuda" and number % 20 == 0:
                torch.cuda.synchronize()  # or the steps would queue up, and a cancel would wait for them
            if number + 1 == self.steps or monotonic() - reported > _REPORT_SECONDS:
                yield number + 1
                reported = monotonic()

    def step(self, number: int) -> None:
        for buffer, x in zip(self._batch, self._batches(number), strict=True):
            buffer.copy_(x)
        torch.mul(self._peaks, schedule(number, self.steps), out=self._rates)
        self._run()
        self.losses[number] = self._latest

    def _step(self) -> None:
        self._adam.zero_grad()
        for stream in self._streams:
            stream.wait_stream(torch.cuda.current_stream())
        for i, net in enumerate(self.nets):
            with torch.cuda.stream(self._streams[i % _STREAMS]) if self._streams else nullcontext():
                with torch.enable_grad(), precision(self.device):
                    loss = self._loss_of(net, *(x[i] for x in self._batch))
                loss.backward()
                torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
                for x in net.parameters():  # a step that overflows is lost, and not the net
                    cast(Tensor, x.grad).nan_to_num_(0, 0, 0)
                self._latest[i] = loss.detach()
        for stream in self._streams:
            torch.cuda.current_stream().wait_stream(stream)
        self._adam.step()

    def curve(self, done: int, points: int = 100) -> dict[int, float]:
        """The first net's mean loss over each stretch of steps, by the step that ends it."""
        stride = -(-self.steps // points)
        stretches = self.losses[:done, 0].split(stride) if done else ()
        return {min((i + 1) * stride, done): x.double().mean().item() for i, x in enumerate(stretches)}

    def tensors(self) -> dict[str, Tensor]:
        """The first net's live tensors, which a checkpoint holds. Copying into them restores one."""
        found = {"losses": self.losses[:, 0]}
        for name, x in self.nets[0].named_parameters():
            found |= {name: x.detach(), **{f"{name}.{part}": y for part, y in self._adam.state[x].items()}}
        return found
