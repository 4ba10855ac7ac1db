"""A model's attention layers by their shapes alone, and the bytes that they keep. This loads without torch.

A stack is written with a line for each group of like layers:  12 full heads=16 kv_heads=2 dim=256
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...mechanisms.rule import CACHE_ITEM_BYTES, STATE_ITEM_BYTES
from ...runs import InputError
from ...runs.textfile import tidied

MOST_LAYERS, MOST_GROUPS, MOST_SIZE = 1024, 16, 2**27
TAPS = 4  # of a linear layer's convolution, unless it says otherwise
# For each kind: the sizes that it needs, and those that it may have.
KINDS = {
    "full": (("heads", "dim"), ("kv_heads", "value_dim")),
    "window": (("heads", "dim", "window"), ("kv_heads", "value_dim")),
    "latent": (("heads", "dim", "latent"), ()),
    "linear": (("heads", "dim"), ("key_heads", "value_dim", "conv")),
}
_ALIASES = {"softmax": "full", "windowed": "window", "sliding": "window", "mla": "latent"}


class Kept(NamedTuple):
    """Bytes for one sequence."""

    convolution: int = 0
    state: int = 0
    window: int = 0  # a cache that stops growing
    cache: int = 0


@dataclass(frozen=True)
class Group:
    count: int
    kind: str
    heads: int  # of queries; in a linear layer, each has a state
    dim: int
    kv_heads: int | None = None  # None, here and below: as `heads` or `dim`
    key_heads: int | None = None
    value_dim: int | None = None
    window: int = 0
    latent: int = 0  # numbers that a token leaves in an MLA layer: the latent and the rotary key
    conv: int = TAPS

    def kept(self, context: int) -> Kept:
        D, Dv = self.dim, self.value_dim or self.dim
        if self.kind == "linear":
            channels = 2 * (self.key_heads or self.heads) * D + self.heads * Dv  # q, k and v
            state = self.count * self.heads * D * Dv * STATE_ITEM_BYTES
            return Kept(self.count * channels * self.conv * CACHE_ITEM_BYTES, state)
        token = self.count * (self.latent or (self.kv_heads or self.heads) * (D + Dv)) * CACHE_ITEM_BYTES
        return Kept(window=token * min(context, self.window)) if self.window else Kept(cache=token * context)

    def opened(self) -> "Group":
        return replace(self, kind="full", window=0) if self.window else self

    def __str__(self) -> str:
        needed, optional = KINDS[self.kind]
        usual = {"value_dim": self.dim, "conv": TAPS}
        given = [name for name in optional if getattr(self, name) not in (None, usual.get(name, self.heads))]
        sizes = (f"{name}={getattr(self, name)}" for name in (*needed, *given))
        return " ".join((str(self.count), self.kind, *sizes))


@dataclass(frozen=True)
class Stack:
    groups: tuple[Group, ...]

    def __str__(self) -> str:
        return "; ".join(map(str, self.groups))

    @property
    def layers(self) -> int:
        return sum(group.count for group in self.groups)

    def kept(self, context: int) -> Kept:
        return Kept(*map(sum, zip(*(group.kept(context) for group in self.groups), strict=True)))

    def softmax_layer(self) -> Group:
        """Its commonest layer that reads everything; failing that, another layer made into one."""
        group = max(self.groups, key=lambda g: (g.kind in ("full", "latent"), g.kind == "window", g.count))
        if group.kind == "linear":
            return Group(1, "full", group.heads, group.dim, kv_heads=group.key_heads)
        return group.opened()

    def linear_layer(self) -> Group:
        """Its commonest linear layer; failing that, one with a square state for each query head."""
        like = self.softmax_layer()
        own = (group for group in self.groups if group.kind == "linear")
        return max(own, key=lambda group: group.count, default=Group(1, "linear", like.heads, like.dim))

    def all_softmax(self) -> "Stack":
        like = self.softmax_layer()
        return merged(replace(like, count=g.count) if g.kind == "linear" else g.opened() for g in self.groups)

    def hybrid(self) -> "Stack":
        """Three linear layers to each softmax one."""
        few = max(1, (self.layers + 2) // 4)
        softmax, linear = self.softmax_layer(), self.linear_layer()
        return merged([replace(softmax, count=few), replace(linear, count=self.layers - few)])


def merged(groups: Iterable[Group]) -> Stack:
    """Like layers as one group, in the order of `KINDS`, so that equal models are spelled alike."""
    alike: dict[str, list[Group]] = {}
    for group in sorted(groups, key=lambda group: list(KINDS).index(group.kind)):
        alike.setdefault(str(replace(group, count=1)), []).append(group)
    summed = (replace(each[0], count=sum(group.count for group in each)) for each in alike.values())
    return Stack(tuple(group for group in summed if group.count))


def parse(text: str) -> Stack:
    lines = [line for line in re.split(r"[;\n]", tidied(text).lower()) if line.strip()]
    stack = merged([_group(" ".join(line.split())) for line in lines])
    if not 0 < stack.layers <= MOST_LAYERS:
        raise InputError(f"a model has 1 to {MOST_LAYERS:,} attention layers, not {stack.layers:,}")
    if len(stack.groups) > MOST_GROUPS:
        raise InputError(f"there are {len(stack.groups):,} different layers; the limit is {MOST_GROUPS}")
    return stack


def _group(line: str) -> Group:
    def refusal(cause: str) -> InputError:
        return InputError(f"in the layers “{line[:60]}”, {cause}")

    tight = re.sub(r" (?==)|(?<==) |(?<=\d),(?=\d{3}\b)", "", line)  # "window = 4,096"
    words = [word for word in re.findall(r"[^ ,:×]+", tight) if word not in ("x", "layer", "layers")]
    (count, kind, *_), sizes = [*words, "", ""], words[2:]
    kind = _ALIASES.get(kind, kind)
    if not re.fullmatch(r"[0-9]{1,9}", count) or kind not in KINDS:
        raise refusal(f"begin with a count and one of {', '.join(KINDS)}, as in “12 full heads=16 dim=128”")
    (needed, optional), given = KINDS[kind], {}
    for size in sizes:
        name, _, value = size.replace("-", "_").partition("=")
        if name not in (*needed, *optional) or name in given:
            known = ", ".join((*needed, *optional))
            raise refusal(f"“{size[:30]}” is unknown or repeated; {kind} takes {known}")
        if not re.fullmatch(r"[0-9]{1,9}", value) or not int(name != "conv") <= int(value) <= MOST_SIZE:
            raise refusal(f"{name} must be a whole number from {int(name != 'conv')} to {MOST_SIZE:,}")
        given[name] = int(value)
    if missing := [name for name in needed if name not in given]:
        raise refusal(f"{missing[0]}= is missing")
    for name in ("kv_heads", "key_heads"):
        if given["heads"] % given.get(name, 1):
            raise refusal(f"heads must be a multiple of {name}")
    return Group(int(count), kind, **given)
