"""Train one twin on a folder of text. Its folder gets a checkpoint as it goes, and the weights at the end."""

import math
from pathlib import Path
from time import monotonic
from typing import Any

import torch

from ...runs import InputError, Progress, Result, Steps, Working
from ...runs.background import in_background
from ...runs.device import pick_device
from ...runs.outputs import Output, claimed_folder, free_name
from ...sequences import twins
from ...sequences.twins import CHECKPOINT, RESULT, TOKENIZER, WEIGHTS, corpus, store, vocabulary
from ...sequences.twins.scoring import about, held_out_losses
from ...training.net import Net, Shape, seeded
from ...training.trainer import Trainer, dtype_on
from .batches import Batches
from .config import PretrainConfig

_CHECKPOINT_SECONDS = 30


def steps(config: PretrainConfig) -> Steps:
    folder = Path(config.out or "")
    with claimed_folder(folder):
        result = yield from _run(config, folder)
    yield result


def _run(config: PretrainConfig, folder: Path) -> Working[Result]:
    device = pick_device(config.device)
    size = config.size_on(device.type)
    settings = {name: getattr(config, name) for name in ("mechanism", "learning_rate", "drills", "tokenizer")}
    recipe = {**settings, **size._asdict(), "seed": config.seed}
    begun = _begun(folder, recipe)
    by_tails = begun is not None and "split" not in begun
    tokenizer, data, notice = yield from _data(config, size.length, by_tails)
    recipe |= {"texts": data.digest, "tokens": len(data.train)}
    _begun(folder, recipe)
    stored = {"recipe": recipe, "tokenizer": vocabulary.digest(tokenizer)}
    stored |= {} if by_tails else {"split": "files"}
    if (folder / TOKENIZER).exists() and vocabulary.read(folder / TOKENIZER).to_str() != tokenizer.to_str():
        raise InputError(f"{folder} holds the {TOKENIZER} of something else; name another folder")
    # Until there are weights, a file of the result's name is not this run's.
    curve = Output(folder / RESULT if (folder / WEIGHTS).exists() else free_name(folder / RESULT))

    tokens = tokenizer.get_vocab_size()
    shape = Shape(config.mechanism, size.layers, size.dim, size.heads, tokens + 1)
    net = seeded(shape, config.seed).to(device)
    batches = Batches(data.train, tokens, size.batch, size.length, config.seed, config.drills)
    yield Progress("Compiling" if config.compile and device.type == "cuda" else "Starting")
    trainer = _trainer(net, batches, size.steps, config)
    if begun and (folder / CHECKPOINT).exists():
        _restore(trainer, folder / CHECKPOINT, begun)
        notice += f" Went on from step {trainer.done:,}."
    yield from _train(trainer, folder / CHECKPOINT, stored)

    Output(folder / TOKENIZER).write(tokenizer.to_str().encode())
    store.write(folder / WEIGHTS, net, vocabulary.common_pairs(data.train), stored)
    twin = store.load(str(folder.resolve()), device)  # what is scored is what was stored
    held_out = (yield from held_out_losses(twin, data.held_out))[0].mean().item()
    made = about([twin], config.seed, dtype_on(device))
    notice += f" Held-out loss: {held_out:.3f} nats. The twin is in {folder}."
    extra = {"reading": notice, "held_out": round(held_out, 4)}
    losses = trainer.curve(size.steps).items()  # drills included
    rows = [{"mechanism": config.mechanism, "step": at, "loss": round(x, 4)} for at, x in losses]
    result = Result("pretrain", config.to_dict(), made, rows, extra)
    result.save(curve)
    return result


def _trainer(net: Net, batches: Batches, steps: int, config: PretrainConfig) -> Trainer:
    losses: Any = net.losses
    if config.compile and net.embed.weight.is_cuda:
        losses = torch.compile(losses, dynamic=False)
        for block in net.blocks:
            block.compile(dynamic=False)
    return Trainer(
        [net],
        [config.learning_rate],
        steps,
        lambda step: [torch.from_numpy(batches[step])[None]],
        lambda net, ids: losses(net(ids), ids).mean(),
        config.compile,
    )


def _begun(folder: Path, recipe: dict[str, Any]) -> dict[str, Any] | None:
    """What the folder's checkpoint or twin says of itself. Anything but this very run is refused."""
    present = [name for name in twins.RUN_FILES if (folder / name).exists()]
    found = []
    for name in [name for name in present if name in (CHECKPOINT, WEIGHTS)] or present:
        if (said := store.read_about(folder / name)) is None:
            raise InputError(
                f"{folder} holds a {name} that pretrain cannot go on from, as it is damaged or not its "
                "own; name another folder"
            )
        for setting, value in recipe.items():
            if (was := said["recipe"].get(setting)) != value:
                change = "other texts" if setting == "texts" else f"{setting} {was}, not {value}"
                raise InputError(f"{folder} holds a run with {change}; name another folder")
        found.append(said)
    return next(iter(found), None)


def _restore(trainer: Trainer, checkpoint: Path, said: dict[str, Any]) -> None:
    saved = store.read_tensors(checkpoint, said)
    for name, live in trainer.tensors().items():
        if name not in saved or saved[name].shape != live.shape:
            raise store.damaged(checkpoint, f"{name} is missing or has another shape")
        live.copy_(saved[name])


def _data(config: PretrainConfig, length: int, by_tails: bool) -> Working[tuple[Any, corpus.Corpus, str]]:
    folder, out = Path(config.texts or ""), Path(config.out or "")
    texts = yield from corpus.read_folder(folder, config.charset, out, by_tails)
    if config.tokenizer == "new":
        report = Progress("Learning tokens")
        tokenizer = yield from in_background(lambda _: vocabulary.learn(texts.train), report)
    else:
        tokenizer = vocabulary.read(twins.SHIPPED / TOKENIZER)
    train = yield from corpus.tokenized(texts.train, tokenizer)
    held_out = yield from corpus.tokenized(texts.held_out, tokenizer)
    if len(train) < length or len(held_out) == 0:
        raise InputError(
            f"{config.texts} has {len(train):,} tokens to train on and {len(held_out):,} to hold out, "
            f"too few for sequences of {length:,}; add text, or lower length"
        )
    return tokenizer, corpus.Corpus(train, held_out), texts.notice


def _train(trainer: Trainer, checkpoint: Path, stored: dict[str, Any]) -> Working[None]:
    def save() -> None:
        tensors = trainer.tensors()
        if all(x.isfinite().all() for x in tensors.values()):  # or the last good one would be lost
            store.write_tensors(checkpoint, tensors, stored)

    saved = monotonic()
    try:
        for done in trainer.run():
            if not math.isfinite(loss := trainer.losses[max(0, done - 20) : done].mean().item()):
                raise InputError(f"the loss is not finite by step {done:,}; lower learning_rate")
            yield Progress(f"Step {done:,} of {trainer.steps:,}, loss {loss:.3f}", done / trainer.steps)
            if monotonic() - saved > _CHECKPOINT_SECONDS:
                save()
                saved = monotonic()
    finally:  # also after Ctrl-C
        save()
