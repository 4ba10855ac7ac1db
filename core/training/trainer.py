"""Training for one net, or for several side by side, each with its own data and learning rate."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from time import monotonic
from typing import Any, cast

import torch
from torch import Tensor

from ..runs.device import captured
from .muon import Muon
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
    they share it, on several streams. AdamW trains them, or with `muon` all but the blocks' matrices.
    """

    def __init__(
        self,
        nets: Sequence[Net],
        rates: Sequence[float],
        steps: int,
        batches: Callable[[int], Sequence[Tensor]],
        loss: Callable[..., Tensor],
        graphs: bool,
        muon: bool = False,
    ) -> None:
        self.nets, self.steps, self._batches, self._loss_of = nets, steps, batches, loss
        self.device = device = nets[0].embed.weight.device
        self.losses = torch.zeros(steps, len(nets), device=device)
        self._batch = [x.to(device, copy=True) for x in batches(0)]
        self._latest = torch.zeros(len(nets), device=device)
        self._peaks = torch.tensor(peaks := list(dict.fromkeys(rates)), device=device)
        self._rates = torch.zeros_like(self._peaks)
        groups: dict[tuple[int, float], list[Tensor]] = {}
        shapes: dict[tuple[int, torch.Size], list[Tensor]] = {}
        for net, rate in zip(nets, rates, strict=True):
            for name, x in net.named_parameters():
                matrix = x.ndim == 2 and name.endswith("weight")
                if muon and matrix and name.startswith("blocks"):
                    shapes.setdefault((peaks.index(rate), x.shape), []).append(x)
                else:
                    groups.setdefault((peaks.index(rate), _DECAY * matrix), []).append(x)
        self._muons = [Muon(x, self._rates[i], _DECAY, dtype_on(device)) for (i, _), x in shapes.items()]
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
        for state in self._states().values():
            for kept in state.values():
                kept.zero_()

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
        for net in self.nets:
            net.zero_grad()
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
        for each in self._muons:
            each.step()
        self._adam.step()

    def _states(self) -> dict[Tensor, dict[str, Tensor]]:
        """What the optimisers keep for each parameter."""
        momenta = (pair for each in self._muons for pair in zip(each.matrices, each.momentum, strict=True))
        return self._adam.state | {x: {"momentum": momentum} for x, momentum in momenta}

    def curve(self, done: int, points: int = 100, net: int = 0) -> dict[int, float]:
        """A net's mean loss over each stretch of steps, by the step that ends it."""
        stride = -(-self.steps // points)
        stretches = self.losses[:done, net].split(stride) if done else ()
        return {min((i + 1) * stride, done): x.double().mean().item() for i, x in enumerate(stretches)}

    def tensors(self, net: int = 0) -> dict[str, Tensor]:
        """A net's live tensors, which a checkpoint holds. Copying into them restores one."""
        found, states = {"losses": self.losses[:, net]}, self._states()
        for name, x in self.nets[net].named_parameters():
            found |= {name: x.detach(), **{f"{name}.{part}": y for part, y in states[x].items()}}
        return found
