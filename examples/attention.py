"""Linear attention as a library: prefill a prompt, then decode from a state that never grows."""

import torch

import linlens

torch.manual_seed(0)
q, k, v = torch.randn(3, 1, 4, 1024, 64)  # each [batch, heads, tokens, width]

whole, _ = linlens.attention(q, k, v)

_, state = linlens.attention(q[:, :, :1000], k[:, :, :1000], v[:, :, :1000])
for t in range(1000, 1024):
    token = slice(t, t + 1)
    out, state = linlens.attention(q[:, :, token], k[:, :, token], v[:, :, token], state=state)

torch.testing.assert_close(out, whole[:, :, -1:])
print(f"Decoding matches one call. The state is {state.S.nbytes >> 10} KiB;")
print(f"softmax would by now keep {(k.nbytes + v.nbytes) >> 10} KiB of keys and values.")
