"""A feature map fitted to a model's heads: φ(x) = [softmax(xW), softmax(−xW)].

Each head has one W for its queries and one for its keys. They are trained to make linear attention's
weights match the head's softmax weights. The model itself is left as it is.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ...attention.backend import pick_backend
from ...attention.calls import attention, attention_weights
from ...attention.softmax import scores

BATCH = 8
LEARNING_RATE = 0.02


@dataclass(frozen=True)
class FittedMap:
    W_q: Tensor  # [H, D, F / 2]
    W_k: Tensor

    @classmethod
    def start(cls, q: Tensor, features: int, generator: torch.Generator) -> "FittedMap":
        _, H, _, D = q.shape
        W = (torch.randn(H, D, features // 2, generator=generator) * D**-0.5).to(q.device)
        return cls(W.clone().requires_grad_(), W.clone().requires_grad_())

    def attend(self, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, str]:
        """The output and its backend. The features are positive, so the kernel's relu leaves them alone."""
        q, k = phi(q, self.W_q), phi(k, self.W_k)
        return attention(q, k, v, feature_map="relu")[0], pick_backend(q, q.shape[-1])

    def weights(self, q: Tensor, k: Tensor) -> Tensor:
        return attention_weights(phi(q, self.W_q), phi(k, self.W_k), feature_map="relu")

    def fit(self, q: Tensor, k: Tensor, steps: int, generator: torch.Generator) -> Iterator[Tensor]:
        """Train on q and k [sequences, H, N, D], yielding each step's cross-entropy against softmax."""
        target = scores(q, k).softmax(-1)
        optimizer = torch.optim.Adam([self.W_q, self.W_k], lr=LEARNING_RATE)
        for step, batch in enumerate(torch.randint(len(q), (steps, BATCH), generator=generator).to(q.device)):
            optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1.0, 2 * (1 - step / steps))
            with torch.enable_grad():
                loss = -(target[batch] * (self.weights(q[batch], k[batch]) + 1e-9).log()).sum(-1).mean()
                optimizer.zero_grad()
                loss.backward()
            optimizer.step()
            yield loss.detach()


def phi(x: Tensor, W: Tensor) -> Tensor:
    y = x @ W
    return torch.cat([y.softmax(-1), (-y).softmax(-1)], dim=-1)
