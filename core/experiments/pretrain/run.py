"""Train a twin on a folder of text; or, for a study, several side by side that differ in seed and rate."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...runs import InputError, Progress, Result, Steps, Working
from ...runs.device import pick_device
from ...runs.outputs import Output, claimed_folder
from ...sequences.twins import TOKENIZER, UNSTATED, WEIGHTS, store
from ...sequences.twins.scoring import about, held_out_losses
from ...training.net import Net, Shape, seeded
from ...training.trainer import Trainer, dtype_on
from ..options import PATTERNS
from .batches import Batches
from .config import PretrainConfig
from .drills import RECALLED
from .folder import Folder
from .material import Material, material

_CHECKPOINT_SECONDS = 30
# Of the first rows in each eight. The first edition's are for its checkpoints, like its layer and AdamW.
DRILLS = {1: ("repeat", "plant"), 2: ("repeat", "table", "plant quotes", "quotes", "quotes")}


class _Run(NamedTuple):
    config: PretrainConfig
    folder: Folder


class Trained(NamedTuple):
    result: Result
    twin: store.Twin
    held_out: tuple[Tensor, Tensor]  # see `held_out_losses`


def steps(config: PretrainConfig) -> Steps:
    (trained,) = yield from together([config])
    yield trained.result


def together(configs: Sequence[PretrainConfig], read: Material | None = None) -> Working[list[Trained]]:
    device = pick_device(configs[0].device)
    with ExitStack() as claims:
        runs = []
        for config in configs:
            claims.enter_context(claimed_folder(path := Path(config.out or "")))
            runs.append(_Run(config, Folder(path, config.recipe(device.type))))
        first = runs[0].folder
        read = read or (yield from material(configs[0], first.recipe["length"], first.by_tails))
        for run in runs:
            run.folder.take(read.tokenizer, read.corpus.digest, len(read.corpus.train))
        finished = {}
        for done in sorted({run.folder.done for run in runs}):  # a run can be killed between two checkpoints
            level = [run for run in runs if run.folder.done == done]
            yield Progress("Compiling" if configs[0].compile and device.type == "cuda" else "Starting")
            trainer = _trainer(level, read, device)
            yield from _train(trainer, [run.folder for run in level])
            for index, run in enumerate(level):
                finished[run.config] = yield from _finish(run, trainer, index, read)
    return [finished[config] for config in configs]


def _trainer(runs: Sequence[_Run], read: Material, device: torch.device) -> Trainer:
    config, recipe = runs[0].config, UNSTATED | runs[0].folder.recipe
    edition, tokens = recipe["edition"], read.tokenizer.get_vocab_size() + 1
    sizes = {name: recipe[name] for name in ("mechanism", "layers", "dim", "heads")}
    shape = Shape(**sizes, vocabulary=tokens, published=edition > 1, period=PATTERNS[config.pattern])
    nets = [seeded(shape, run.config.seed).to(device) for run in runs]
    batches = Batches(read.drills, DRILLS[edition] * config.drills, recipe["batch"], recipe["length"])
    undrilled = torch.from_numpy(np.append(read.drills.undrilled, False)).to(device)
    loss: Any = _loss
    if config.compile and device.type == "cuda":
        torch.compiler.reset()  # a study's many shapes would pass its limit, and then run uncompiled
        loss = torch.compile(loss, dynamic=False)
        for block in (block for net in nets for block in net.blocks):
            block.compile(dynamic=False)

    def draw(step: int) -> list[Tensor]:
        drawn = {seed: batches.draw(seed, step) for seed in {run.config.seed for run in runs}}
        parts = zip(*(drawn[run.config.seed] for run in runs), strict=True)
        return [torch.from_numpy(np.stack(each)) for each in parts]

    trainer = Trainer(
        nets,
        [run.config.learning_rate for run in runs],
        recipe["steps"],
        draw,
        lambda net, ids, weights: loss(net, net(ids), ids, weights, undrilled),
        config.compile,
        muon=edition > 1,
    )
    for index, run in enumerate(runs):
        run.folder.restore(trainer.tensors(index))
    return trainer


def _loss(net: Net, x: Tensor, ids: Tensor, weights: Tensor, undrilled: Tensor) -> Tensor:
    """The tests' words are no rivals of a drill's answer, or the net would learn that they never answer."""
    logits = net.logits(x).float().masked_fill((weights == RECALLED)[..., None] & undrilled, -1e4)
    losses = cross_entropy(logits.flatten(0, 1), ids.flatten(), reduction="none")
    return (losses * weights.flatten()).sum() / weights.sum()


def _train(trainer: Trainer, folders: Sequence[Folder]) -> Working[None]:
    def save() -> None:
        for index, folder in enumerate(folders):
            folder.save(trainer.tensors(index))

    saved = monotonic()
    try:
        for done in trainer.run():
            if not trainer.losses[0].isfinite().all():
                cause = "the rule must take a key of zero, which the first token has before training"
                raise InputError(f"the loss is not finite from the first step; {cause}")
            if not math.isfinite(loss := trainer.losses[max(0, done - 20) : done].mean().item()):
                raise InputError(f"the loss is not finite by step {done:,}; lower the learning rate")
            yield Progress(f"Step {done:,} of {trainer.steps:,}, loss {loss:.3f}", done / trainer.steps)
            if monotonic() - saved > _CHECKPOINT_SECONDS:
                save()
                saved = monotonic()
    finally:  # also after Ctrl-C
        save()


def _finish(run: _Run, trainer: Trainer, index: int, read: Material) -> Working[Trained]:
    config, folder = run
    Output(folder.path / TOKENIZER).write(read.tokenizer.to_str().encode())
    store.write(folder.path / WEIGHTS, trainer.nets[index], read.common, folder.about)
    twin = store.load(str(folder.path.resolve()), trainer.device)  # what is scored is what was stored
    by_token = yield from held_out_losses(twin, read.corpus.held_out)
    held_out = by_token[0].mean().item()
    notice = read.notice + f" Went on from step {folder.done:,}." * bool(folder.saved)
    notice += f" Held-out loss: {held_out:.3f} nats. The twin is in {folder.path}."
    extra = {"reading": notice, "held_out": round(held_out, 4), "recipe": folder.recipe}
    losses = trainer.curve(trainer.steps, net=index).items()  # drills included
    rows = [{"mechanism": config.mechanism, "step": at, "loss": round(x, 4)} for at, x in losses]
    made = about([twin], config.seed, dtype_on(trainer.device))
    result = Result("pretrain", config.to_dict(), made, rows, extra)
    result.save(folder.result)
    return Trained(result, twin, by_token)
