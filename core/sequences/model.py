"""A pretrained language model whose attention is ours to watch or replace.

transformers hands each layer's q, k and v, after any rotary positions, to a function that we register.
The model is never patched, so one copy serves every thread.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ..runs.background import Report, fork_safe_lock, in_background
from ..runs.cache import BoundedCache
from ..runs.errors import InputError
from ..runs.progress import Progress, Working
from .sequence import Layer
from .tokens import Reader, first_line

# (layer, q, k, v) -> the layer's output [B, H, N, Dv]. k and v may have fewer, shared heads.
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]

_PROBE, _TOLERANCE = 24, 1e-4  # tokens, and a part of the largest logit
_attend: ContextVar[Callable[[Tensor, Tensor, Tensor], Tensor]] = ContextVar("attend")


class _Enough(BaseException):
    """Ends a forward pass once the last layer that is wanted has been seen."""


def ungrouped(x: Tensor, heads: int) -> Tensor:
    """Shared keys or values, repeated for each query head."""
    return x if x.shape[1] == heads else x.repeat_interleave(heads // x.shape[1], dim=1)


def own_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """What the model computes when it is left alone."""
    return scaled_dot_product_attention(q, ungrouped(k, q.shape[1]), ungrouped(v, q.shape[1]), is_causal=True)


@dataclass(frozen=True)
class LanguageModel:
    reader: Reader
    net: Any
    device: torch.device

    @property
    def name(self) -> str:
        return self.reader.files.name

    @property
    def layers(self) -> int:
        return self.net.config.get_text_config().num_hidden_layers

    @property
    def heads(self) -> int:
        return self.net.config.get_text_config().num_attention_heads

    @property
    def vocabulary(self) -> int:
        return self.net.get_input_embeddings().num_embeddings

    @property
    def usable_ids(self) -> int:
        """How many token ids both the net and its tokenizer know: either may have more than the other."""
        return min(self.vocabulary, self.reader.tokenizer.get_vocab_size())

    def logits(self, ids: Tensor, attend: Attend, progress: Progress, last: int = 0) -> Working[Tensor]:
        """[B, last or N, vocabulary] for `ids` [B, N], with `attend` in place of every layer's attention."""
        return in_background(lambda report: self.forward(ids, attend, report, progress, last), progress)

    def capture(self, ids: Tensor, progress: Progress, layers: int | None = None) -> Working[list[Layer]]:
        """q, k and v of the first `layers` layers, or of all."""
        seen: list[Layer] = []

        def watch(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            seen.append(Layer(q.contiguous(), k.contiguous(), v.contiguous()))
            if len(seen) == (layers or self.layers):
                raise _Enough
            return own_attention(q, k, v)

        with suppress(_Enough):
            yield from self.logits(ids, watch, progress, last=1)
        return seen

    def forward(self, ids: Tensor, attend: Attend, report: Report, progress: Progress, last: int) -> Tensor:
        if int(ids.max()) >= self.vocabulary:
            raise InputError(f"the tokenizer of {self.name} makes tokens that its model does not have")
        layer = -1

        def next_layer(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            nonlocal layer
            layer += 1
            report(
                progress if progress.fraction is not None else Progress(progress.message, layer / self.layers)
            )
            return attend(layer, q, k, v)

        _attend.set(next_layer)  # this thread lives for one pass, so nothing else can see it
        with torch.no_grad():
            logits = self.net(ids.to(self.device), use_cache=False, logits_to_keep=last).logits
        if layer + 1 != self.layers:
            raise InputError(f"{self.name} is not supported: it does not hand over q, k and v once a layer")
        return logits[:, -last:]


def _attention(
    module: Any,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Any = None,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    mask = options.get("attention_mask", mask)
    unusual = {
        "is not causal": not getattr(module, "is_causal", True),
        "caps its scores": options.get("softcap") is not None,
        "has learned sinks": options.get("s_aux") is not None,
        "has a sliding window or chunks shorter than this text": _hides_keys(mask)
        or (options.get("sliding_window") or q.shape[2]) < q.shape[2],
        "adds a bias of its own to the scores": mask is not None
        and mask.is_floating_point()
        and bool(mask.tril().any()),
    }
    for what, found in unusual.items():
        if found:
            raise InputError(f"this model is not supported: its attention {what}")
    # Our softmax divides by √D. Where the model scales otherwise, the difference goes into q.
    factor = 1.0 if scaling is None else scaling * q.shape[-1] ** 0.5
    return _attend.get()(q if abs(factor - 1) < 1e-9 else q * factor, k, v).transpose(1, 2).contiguous(), None


def _hides_keys(mask: Tensor | None) -> bool:
    """Whether the model's own mask keeps a query from an earlier key."""
    return mask is not None and bool((mask < -1e30 if mask.is_floating_point() else ~mask).tril().any())


_models: BoundedCache[LanguageModel] = BoundedCache(most_bytes=2 * 2**30, most_entries=3)
_loading = fork_safe_lock()  # transformers changes global settings while it loads


def load_model(reader: Reader, device: torch.device) -> Working[LanguageModel]:
    key, loading = (reader.files.folder, device), Progress(f"Loading {reader.files.name}")

    def load(report: Report) -> LanguageModel:
        reader.files.fetch_weights(report)
        with _loading:
            report(loading)
            if known := _models.get(key):
                return known
            net = _load(reader).eval().requires_grad_(False)
            _check(LanguageModel(reader, net, torch.device("cpu")))
            net = net.to(device)
            size = sum(weight.nbytes for weight in net.parameters())
            return _models.put(key, LanguageModel(reader, net, device), size)

    return _models.get(key) or (yield from in_background(load, loading))


def _load(reader: Reader) -> Any:
    from transformers import AutoModelForCausalLM

    name = reader.files.name
    try:
        with _quiet():
            loaded: Any = AutoModelForCausalLM.from_pretrained(
                reader.files.folder,
                attn_implementation="eager",
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
    except Exception as error:  # a folder can be wrong in more ways than transformers has error classes
        if "trust_remote_code" in str(error):
            raise InputError(f"{name} needs its own code to load, and remote code is never run") from None
        raise InputError(f"cannot load {name} as a causal language model: {first_line(error)}") from None
    net, found = loaded
    if found["missing_keys"]:  # transformers would fill them with random numbers
        raise InputError(f"{name} is not a whole language model: it lacks {min(found['missing_keys'])}")
    if not hasattr(net.config.get_text_config(), "num_attention_heads"):
        raise InputError(f"{name} is not supported: it has no attention heads")
    return net


def _check(model: LanguageModel) -> None:
    """Put our attention in, and refuse the model unless it then predicts what it did with its own.

    A window can be longer than the probe, so every later pass also looks at the mask that it is given.
    """
    from transformers import AttentionInterface
    from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

    AttentionInterface.register("linlens", _attention)
    AttentionMaskInterface.register("linlens", sdpa_mask)
    length, source = min(_PROBE, model.reader.context), torch.Generator().manual_seed(0)
    ids = torch.randint(model.usable_ids, (1, length), generator=source)
    try:
        with _quiet(), torch.no_grad():
            own = model.net(ids, use_cache=False).logits
            model.net.set_attn_implementation("linlens")
            ours = model.forward(ids, lambda _, *qkv: own_attention(*qkv), lambda _: None, Progress(""), 0)
    except InputError:
        raise
    except Exception as error:  # a model whose layers need their own attention fails in its own way
        raise InputError(
            f"{model.name} is not supported: its attention cannot be replaced ({first_line(error)})"
        ) from None
    if not (gap := (ours - own).abs().max().item()) <= _TOLERANCE * max(1, own.abs().max().item()):
        raise InputError(
            f"{model.name} is not supported: its attention is not plain causal softmax "
            f"(with that in its place, the logits move by {gap:.2g})"
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """We show our own progress, and a refusal is one line."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
