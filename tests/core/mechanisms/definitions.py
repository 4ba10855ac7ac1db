"""What each row means, written out again from the papers' equations in NumPy. It imports nothing of ours."""

import numpy as np


def taylor(x):
    y = x / len(x) ** 0.25
    return np.concatenate([[1], y, y**2 / np.sqrt(2), np.outer(y, y)[np.triu_indices(len(y), 1)]])


def dpfp(x):
    r = np.maximum(np.concatenate([x, -x]), 0)
    return r * np.roll(r, 1)


def elu(x):
    return np.where(x > 0, x + 1, np.exp(x))


def softmax(q, k, v, gate, beta, window=None, top=None):
    out = []
    for t in range(len(q)):
        keys = range(max(0, t + 1 - (window or len(q))), t + 1)
        w = np.array([np.exp(q[t] @ k[s] / np.sqrt(len(q[t]))) * gate[s + 1 : t + 1].prod() for s in keys])
        w[w < np.sort(w)[-(top or len(w)) :][0]] = 0
        out.append(w @ v[keys] / w.sum())
    return np.array(out)


def linear(q, k, v, gate, beta, phi=lambda x: x, normalised=False, centred=False):
    S, z, out = 0, 0, []
    for t in range(len(q)):
        S, z = gate[t, :, None] * S + np.outer(phi(k[t]), v[t]), gate[t] * z + phi(k[t])
        read = phi(q[t]) @ S / (max(phi(q[t]) @ z, 1e-6) if normalised else 1)
        out.append(read - centred * v[: t + 1].mean(0))
    return np.array(out)


def delta(q, k, v, gate, beta, phi=lambda x: x):
    """S_t = (I − β k kᵀ) diag(gate) S_{t-1} + β k vᵀ."""
    S, out = np.zeros((len(phi(k[0])), v.shape[1])), []
    for t in range(len(q)):
        query, key = (phi(x) / np.linalg.norm(phi(x)) for x in (q[t], k[t]))
        erase = np.eye(len(key)) - beta[t] * np.outer(key, key)
        S = erase @ (gate[t, :, None] * S) + beta[t] * np.outer(key, v[t])
        out.append(query @ S)
    return np.array(out)


WINDOW = 5
# name: (the equations, which gate, which β, their options)
ROWS = {
    "softmax": (softmax, None, None, {}),
    "recency": (softmax, "constant", None, {}),
    "window": (softmax, None, None, {"window": WINDOW}),
    "topk": (softmax, None, None, {"top": 8}),
    "elu": (linear, None, None, {"phi": elu, "normalised": True}),
    "elu_centred": (linear, None, None, {"phi": elu, "normalised": True, "centred": True}),
    "relu": (linear, None, None, {"phi": lambda x: np.maximum(x, 0), "normalised": True}),
    "identity": (linear, None, None, {}),
    "taylor": (linear, None, None, {"phi": taylor, "normalised": True}),
    "dpfp": (linear, None, None, {"phi": dpfp, "normalised": True}),
    "elu_gated": (linear, "constant", None, {"phi": elu, "normalised": True}),
    "gated": (linear, "constant", None, {}),
    "selective": (linear, "token", None, {}),
    "elu_selective": (linear, "token", None, {"phi": elu, "normalised": True}),
    "gla": (linear, "feature", None, {}),
    "deltanet": (delta, None, "token", {}),
    "gated_deltanet": (delta, "token", "token", {}),
    "kda": (delta, "feature", "token", {}),
    "delta": (delta, None, "constant", {}),
    "gated_delta": (delta, "constant", "constant", {}),
}
