"""A one-layer model: embedding, projection, causal convolution, one mixer head, tied output embeddings.

Models this small leave a GPU waiting for launches, so E of them run side by side. Their weights are the
rows of one [E, P] tensor, and in the attention call each model is a batch entry and each sequence a head.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding, logsigmoid, pad, rms_norm

from ...attention.softmax import softmax_weights
from ...mechanisms.gates import Gates, gates_for
from ...mechanisms.mixer import Mixer
from ...mechanisms.table import Mechanism
from ...runs.sampling import seed_of
from .config import VOCABULARY

WIDTH = 64
TAPS = 3
_GATE_START = 5.0  # a logit: gates start by keeping 99.3% at each token


@dataclass(frozen=True)
class Model:
    mechanism: Mechanism
    dim: int  # of queries, keys and values
    backend: str = "auto"

    @property
    def mixer(self) -> Mixer:
        return Mixer(self.mechanism, backend=self.backend)

    @property
    def _feature_gates(self) -> int:
        m = self.mechanism
        return m.features(self.dim) if m.selective and m.gate == "feature" else 0

    @property
    def shapes(self) -> dict[str, tuple[int, int]]:
        """The weights of one model. `project` makes q, k, v, and the logits of the gates and of β."""
        projected = 3 * self.dim + self._feature_gates + 2
        return {
            "embed": (VOCABULARY, WIDTH),
            "project": (WIDTH, projected),
            "convolve": (TAPS, projected),
            "bias": (1, projected),
            "output": (self.dim, WIDTH),
        }

    def initial(self, seed: int) -> Tensor:
        """Fresh weights, [P], wired for recall: a key is the previous token's query, and the output undoes v.

        From wholly random weights the linear mechanisms sit at chance for hundreds of steps more than
        softmax does, and a short run would measure that delay instead of what their state holds.
        """
        source = torch.Generator().manual_seed(seed_of("weights", seed))
        embed = torch.randn(VOCABULARY, WIDTH, generator=source) * 0.3
        columns = self.dim, self.dim, self._feature_gates + 2
        q, v, gates = (torch.randn(WIDTH, n, generator=source) * WIDTH**-0.5 for n in columns)
        convolve = torch.randn(self.shapes["convolve"], generator=source) * 0.1
        convolve[-1] += 1
        convolve[-2:, self.dim : 2 * self.dim] += torch.tensor([[1.0], [-1.0]])
        parts = embed, torch.cat([q, q, v, gates], dim=1), convolve, torch.zeros(self.shapes["bias"]), v.T
        return torch.cat([part.flatten() for part in parts])

    def named(self, weights: Tensor) -> dict[str, Tensor]:
        """Views of weights [..., P] by name."""
        parts = weights.split([math.prod(shape) for shape in self.shapes.values()], dim=-1)
        return {
            name: x.unflatten(-1, shape) for (name, shape), x in zip(self.shapes.items(), parts, strict=True)
        }

    def dtype(self, device: torch.device) -> torch.dtype:
        """Of q, k and v. Everything else is fp32."""
        fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if fast and self.mechanism.has_state else torch.float32

    def backend_on(self, device: torch.device) -> str:
        keys = torch.empty(1, 1, 1, self.dim, device=device, dtype=self.dtype(device), requires_grad=True)
        return self.mixer.backend_for(keys)

    def logits(self, weights: Tensor, tokens: Tensor, asked: Tensor) -> Tensor:
        """weights [E, P], tokens [E, B, N] and asked [E, B, M] to logits [E, B·M, V]."""
        w, (E, _, N) = self.named(weights), tokens.shape
        first = torch.arange(E, device=tokens.device)[:, None, None] * VOCABULARY
        # Projecting the vocabulary costs less than projecting the tokens.
        x = embedding(tokens + first, (rms_norm(w["embed"], (WIDTH,)) @ w["project"]).flatten(0, 1))
        x, y = pad(x, (0, 0, TAPS - 1, 0)), w["bias"][:, None]
        for i, tap in enumerate(w["convolve"][:, :, None, None].unbind(1)):
            y = torch.addcmul(y, x[:, :, i : i + N], tap)
        q, k, v, by_feature, gate, beta = y.split([*[self.dim] * 3, self._feature_gates, 1, 1], dim=-1)
        # A constant gate is the token gate's bias alone. β is learned for each token, whatever the row.
        constant, by_token = (
            Gates(logsigmoid(logit + _GATE_START), beta[..., 0].sigmoid())
            for logit in (w["bias"][..., -2:-1], by_feature if self._feature_gates else gate[..., 0])
        )
        gates, mixer = gates_for(self.mechanism, k, constant, by_token), self.mixer
        if self.mechanism.has_state:
            q, k, v = (x.to(self.dtype(q.device)).contiguous() for x in (q, k, v))
            out = _at(mixer.attend(q, k, v, gates), asked).float()
        else:  # only the rows of the queries that are scored: [E, B, M, N] weights, not N × N
            window = mixer.window_for(self.dim, self.dim)
            out = softmax_weights(_at(q, asked), k, window, gates.log_gate, asked) @ v
        out = rms_norm(out.flatten(1, 2), (self.dim,), eps=1e-6)
        return out @ (w["output"] @ w["embed"].mT)


def _at(x: Tensor, positions: Tensor) -> Tensor:
    return x.gather(2, positions[..., None].expand(-1, -1, -1, x.shape[-1]))
