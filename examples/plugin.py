"""A feature map and a gate of your own: linlens --plugin examples/plugin.py serve"""

from torch.nn.functional import logsigmoid, softplus

import linlens

linlens.register("softplus", feature_map=softplus, label="Linear, softplus")
linlens.register("first_feature", gate=lambda k: logsigmoid(k[..., 0] + 4), label="Gate from the key")
