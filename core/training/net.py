"""A small transformer whose attention layers are `linlens.nn.Attention`."""

from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..mechanisms.layer import Attention
from ..mechanisms.rule import Rule
from ..mechanisms.table import HYBRID, MECHANISMS, WINDOW
from .start import start_as_induction_head

TAPS = 4  # tokens


@dataclass(frozen=True)
class Shape:
    mechanism: str
    layers: int
    dim: int
    heads: int
    vocabulary: int  # a twin's is its tokenizer's, and one more: the start token
    head_dim: int | None = None  # None: dim / heads
    # Attention alone, with no MLP, residual path or positions, so that only the mechanism can recall.
    # Its convolution is shorter and has a bias. The gates and β pass through it, and β is for each token.
    bare: bool = False
    # With Gated DeltaNet's SiLUs, output gate and decay, and started as an induction head.
    published: bool = False
    period: int = 0  # of every so many layers, the one after the middle is softmax
    taps: int = TAPS
    max_beta: float = 1.0

    def rule_of(self, layer: int) -> Rule:
        name, period = ("gated_deltanet", 4) if self.mechanism == HYBRID else (self.mechanism, self.period)
        return MECHANISMS["softmax" if period and layer % period == period // 2 else name]

    @property
    def rules(self) -> list[Rule]:
        return [self.rule_of(layer) for layer in range(self.layers)]


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        dim, rule = shape.dim, shape.rule_of(layer)
        self.attention_norm, self.bare = nn.RMSNorm(dim, eps=1e-6), shape.bare
        options: dict[str, Any] = {"head_dim": shape.head_dim, "max_beta": shape.max_beta if rule.beta else 1}
        if shape.bare:
            rule = replace(rule, beta=rule.beta and "token")
            options |= {"taps": 3, "rotary": False, "bias": True, "convolve_gates": True}
            self.attention = Attention(dim, shape.heads, rule, **options)
            return
        self.mlp_norm = nn.RMSNorm(dim, eps=1e-6)
        options |= {"taps": shape.taps, "window": WINDOW if rule.windowed else None}
        options["rotary"] = not any(each.knows_order for each in shape.rules)  # one layer's order serves all
        if shape.published:
            decay = "mamba2" if rule.gate and not rule.own_gate else "sigmoid"
            options |= {"activation": "silu", "output_gate": "silu", "decay": decay}
        self.attention = Attention(dim, shape.heads, rule, **options)
        wide = 7 * dim // 2 if shape.published else 4 * dim  # what the output gate takes, the MLP gives up
        up, down = nn.Linear(dim, wide, bias=False), nn.Linear(wide, dim, bias=False)
        self.mlp = nn.Sequential(up, nn.GELU(), down)
        if shape.published:
            start_as_induction_head(self.attention)

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.attention(self.attention_norm(x))[0]
        if self.bare:
            return mixed
        x = x + mixed
        return x + self.mlp(self.mlp_norm(x))


class Net(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape = shape
        self.embed = nn.Embedding(shape.vocabulary, shape.dim)  # also the output layer
        nn.init.normal_(self.embed.weight, std=0.02)
        self.blocks = nn.ModuleList(Block(shape, layer) for layer in range(shape.layers))
        self.norm = nn.Identity() if shape.bare else nn.RMSNorm(shape.dim, eps=1e-6)

    @property
    def layers(self) -> list[Block]:
        return cast(list[Block], list(self.blocks))

    @property
    def backends(self) -> set[str]:
        layers, like = [block.attention for block in self.layers], self.embed.weight
        return {layer.rule.backend_for(like.new_empty(1, 1, 1, layer.head_dim)) for layer in layers}

    def bytes_kept(self, length: int) -> int:
        """In all layers' KV caches and states, after `length` tokens."""
        layers = (block.attention for block in self.layers)
        return sum(x.heads[2] * x.rule.state_bytes(x.head_dim, x.value_dim, length) for x in layers)

    def started(self, ids: Tensor) -> Tensor:
        """ids [B, N] after the start token, from which even the first is predicted."""
        return torch.cat([ids.new_full((len(ids), 1), self.shape.vocabulary - 1), ids], 1)

    def forward(self, ids: Tensor) -> Tensor:
        """[B, N, dim]: what predicts each of ids [B, N], made from the tokens before it."""
        return self.read(self.started(ids[:, :-1]))

    def read(self, ids: Tensor) -> Tensor:
        """[B, N, dim]: what it has made of the tokens up to and with each."""
        x = self.embed(ids)
        for block in self.blocks:
            x = block(x)
        return x

    def logits(self, x: Tensor) -> Tensor:
        return self.norm(x) @ self.embed.weight.T

    def losses(self, x: Tensor, ids: Tensor) -> Tensor:
        """[B, N], in nats."""
        logits = self.logits(x).flatten(0, 1).float()
        return cross_entropy(logits, ids.flatten(), reduction="none").view_as(ids)


def seeded(shape: Shape, seed: int) -> Net:
    """Fresh layers draw their weights from torch's own generator, which is left as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Net(shape)
