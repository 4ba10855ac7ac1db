"""The sequence that a config asks for."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from ...runs import Working
from ...sequences.files import holds_tensors, text_of
from ...sequences.heads import within
from ...sequences.labels import Tokens
from ...sequences.sequence import Sequence
from ...sequences.synthetic import planted_needle, random_vectors
from ...sequences.tensors import uploaded_tensors
from ...sequences.twins import scoring, store
from ...sequences.twins import text as twin_text
from .config import SharpnessConfig


@dataclass(frozen=True)
class Source:
    sequence: Sequence
    labels: list[str]
    about: dict[str, Any]  # `kind` is text, needle, random or tensors; `name` is the model's or the file's
    probe: Sequence | None = None  # what the induction score is measured on
    tokens: Tokens | None = None  # of a text
    made: dict[str, Any] = field(default_factory=dict)  # for the provenance

    @property
    def native(self) -> bool:
        """Whether it comes from a model that is not softmax throughout."""
        return self.tokens is not None and not all(layer.plain for layer in self.sequence.layers)


def open_source(config: SharpnessConfig, device: torch.device) -> Working[Source]:
    if config.source == "random":
        return _numbered(random_vectors(config.length, config.dim, config.seed, device), kind="random")
    if config.source == "needle":
        sequence = planted_needle(config.length, config.dim, config.depth, config.seed, device)
        return _numbered(sequence, kind="needle")
    path = Path(config.file or "")
    if config.source == "file" and holds_tensors(path):
        return _numbered(uploaded_tensors(path, config.layout, device), kind="tensors", name=path.name)
    text, charset = text_of(path, config.charset) if config.source == "file" else (config.text, None)
    made = {"model": config.model, "charset": charset}
    if store.is_twin(config.model):
        twin = store.load(config.model, device)
        tokens = twin_text.tokenize(twin.tokenizer, text, config.truncate)
        sequence, probe = twin_text.encode(twin, tokens), twin_text.induction_probe(twin, config.seed)
        start, about = [twin_text.START], scoring.about([twin], config.seed)
        made |= {"size": about["model"], "chosen": about.get("chosen")}
    else:
        # Imported here so that the other sources run where the Hugging Face libraries are missing.
        from ...sequences.models.text import encode, induction_probe
        from ...sequences.models.tokens import open_reader

        reader = yield from open_reader(config.model)
        start, tokens = [], reader.tokenize(text, config.truncate)
        within("query", config.query or 0, len(tokens.ids))
        sequence = yield from encode(reader, tokens, device)
        probe = yield from induction_probe(reader, config.seed, device)
    about = {"kind": "text", "name": config.model, "total": len(start) + tokens.total}
    return Source(sequence, [*start, *tokens.labels], about, probe, tokens, made)


def _numbered(sequence: Sequence, **about: str) -> Source:
    labels = [str(position) for position in range(sequence.length)]
    if sequence.targets is not None:
        labels[sequence.targets[1][0]] = "needle"
    return Source(sequence, labels, about)
