"""What swapping softmax out of some heads does to a model's next-token predictions and its loss."""

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...mechanisms.table import MECHANISMS
from ...runs import InputError, MechanismName, Progress, Result, Row, Steps
from ...runs.device import pick_device, provenance
from ...sequences.files import holds_tensors, text_of
from ...sequences.models.loading import load_model
from ...sequences.models.tokens import open_reader
from ..options import beta_used
from .config import SwapConfig
from .swapping import Swap, choose_heads, described, untrained

MOST_TOKENS = 32_768  # over all mechanisms


def steps(config: SwapConfig) -> Steps:
    device, names = pick_device(config.device), list(dict.fromkeys(["softmax", *config.mechanisms]))
    if config.file and holds_tensors(path := Path(config.file)):
        raise InputError(f"{path.name} holds tensors, but a swap needs text to run the model on")
    text, charset = text_of(Path(config.file), config.charset) if config.file else (config.text, None)
    reader = yield from open_reader(config.model)
    tokens = reader.tokenize(text, config.truncate)
    _check_length(len(tokens.ids), len(names))
    model = yield from load_model(reader, device)
    heads = yield from choose_heads(model, config.heads, config.seed)
    ids = torch.tensor([tokens.ids], device=device)
    rows: list[Row] = []
    chances: dict[str, Tensor] = {}
    for name in names:
        swap = Swap(heads, untrained(name, config))
        (logits,) = yield from model.logits(ids, swap, Progress(f"Predicting with {MECHANISMS[name].label}"))
        chances[name] = logits[-1].softmax(-1).cpu()
        for position, loss in enumerate(_losses(logits, ids[0], name), start=1):
            at = {"position": position, "token": tokens.labels[position]}
            rows.append({"mechanism": name, **at, "loss": loss, "backend": swap.backend})
        del logits  # the largest tensor by far: do not hold two
    tops = (chance.topk(min(config.top, len(chance))).indices.tolist() for chance in chances.values())
    predictions = [
        {"token": reader.label(token), "id": token, **{name: chances[name][token].item() for name in names}}
        for token in dict.fromkeys(token for top in tops for token in top)
    ]
    view = described(model, heads, config) | {"total": tokens.total}
    made = provenance(device, torch.float32, config.seed, (row["backend"] for row in rows), "untrained swap")
    extra = {"view": view, "tokens": tokens.labels, "predictions": predictions}
    made |= {"model": config.model, **beta_used(names, config.beta)}
    yield Result("swap", tokens.stored(config.to_dict()), made, rows, extra).noted(charset=charset)


def _check_length(tokens: int, mechanisms: int) -> None:
    if tokens < 2:
        raise InputError("the text has one token; a loss needs at least two")
    if tokens * mechanisms > MOST_TOKENS:
        raise InputError(
            f"{tokens:,} tokens under {mechanisms} mechanisms are past the limit of {MOST_TOKENS:,} in all; "
            "shorten the text or pick fewer mechanisms"
        )


def _losses(logits: Tensor, ids: Tensor, name: str) -> list[float]:
    """−log p of each token after the first, in nats."""
    pieces = zip(logits[:-1].split(256), ids[1:].split(256), strict=True)
    losses = torch.cat([cross_entropy(*piece, reduction="none") for piece in pieces]).tolist()
    if not (all(map(math.isfinite, losses)) and logits[-1].isfinite().all()):
        fix = " in these heads; swap fewer, or leave it out"
        raise InputError("the model overflows with ", MechanismName(name), fix)
    return [round(loss, 5) for loss in losses]
