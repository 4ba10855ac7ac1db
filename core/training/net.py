"""A small transformer whose attention layers are `linlens.nn.Attention`."""

from dataclasses import dataclass, replace
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..mechanisms.layer import Attention
from ..mechanisms.table import HYBRID, MECHANISMS

WINDOW, TAPS = 64, 4  # tokens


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

    def mechanism_of(self, layer: int) -> str:
        hybrid = "softmax" if layer % 4 == 2 else "gated_deltanet"
        return hybrid if self.mechanism == HYBRID else self.mechanism

    def bytes_kept(self, length: int) -> int:
        """In all layers' KV caches and states, after `length` tokens."""
        D, rows = self.dim // self.heads, (MECHANISMS[self.mechanism_of(i)] for i in range(self.layers))
        return sum(self.heads * m.using(window=WINDOW).state_bytes(D, D, length) for m in rows)


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: int) -> None:
        super().__init__()
        dim, rule = shape.dim, MECHANISMS[shape.mechanism_of(layer)]
        self.attention_norm, self.bare = nn.RMSNorm(dim, eps=1e-6), shape.bare
        if shape.bare:
            rule = replace(rule, beta=rule.beta and "token")
            self.attention = Attention(
                dim, shape.heads, rule, head_dim=shape.head_dim, taps=3, rotary=False,
                bias=True, convolve_gates=True,
            )  # fmt: skip
            return
        self.mlp_norm = nn.RMSNorm(dim, eps=1e-6)
        rotary = False if shape.mechanism == HYBRID else None  # its linear layers supply the order
        window = WINDOW if rule.windowed else None
        self.attention = Attention(dim, shape.heads, rule, taps=TAPS, window=window, rotary=rotary)
        up, down = nn.Linear(dim, 4 * dim, bias=False), nn.Linear(4 * dim, dim, bias=False)
        self.mlp = nn.Sequential(up, nn.GELU(), down)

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
