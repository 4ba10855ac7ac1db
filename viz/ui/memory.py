"""The Memory tab: how much fits, what is forgotten, and what gates win back."""

from dataclasses import replace
from typing import Any

from ...core.experiments.facts.config import FactsConfig
from ...core.experiments.facts.rows import SEPARATORS
from ...core.experiments.recall.config import PROBES
from ...core.mechanisms.table import MECHANISMS
from ...core.sequences import twins
from ..figures.train import history
from .models import model_labels, twin_labels
from .page import Page
from .panel import Panel

_STATES = {"window_of": {name: each.label for name, each in MECHANISMS.items() if each.has_state}}
_SLIDERS = {"gamma": (0.5, 1.0, 0.001), "beta": (0.0, 2.0, 0.05)}
_READING: dict[str, dict[str, str]] = {
    "separator": {name: name for name in ("auto", *SEPARATORS)},
    "header": {
        "auto": "auto",
        "yes": "Yes: the first row names the columns",
        "no": "No: the first row is a fact too",
    },
}
_FACT_FILES = {"file": (".txt", ".csv", ".tsv", ".md")}
_FILE_SETTINGS = ("separator", "header", "key_column", "value_column", "charset")


def _probe(probe: str, title: str, intro: str, shown: tuple[str, ...], **more: Any) -> Panel:
    every = ("dims", *PROBES[probe], "gamma", "beta", "key_scale", "window_of", "reads", "seed", "device")
    folded = [name for name in dict.fromkeys(every) if name not in (*shown, "mechanisms")]
    settings: dict[str, Any] = {"recorded": {f"recall_{probe}": "Recorded"}, "live": True, **more}
    about: dict[str, Any] = {"shown": shown, "folded": folded, "choices": _STATES, "sliders": _SLIDERS}
    return Panel(probe, "recall", title, intro, fixed={"probe": probe}, **about, **settings)


# The panels in order, each under its name in the list of sections.
PANELS = {
    "Pairs": _probe(
        "pairs",
        "How much fits?",
        "Write random key–value pairs, then ask for each key. Softmax keeps every pair; linear attention "
        "adds them all into one matrix of a fixed size.",
        ("dims", "pairs", "beta"),
        recorded={"recall_pairs": "β = 1", "recall_pairs_beta": "β = 0.1"},
    ),
    "Capacity": _probe(
        "capacity",
        "Blur or capacity?",
        "A d × d state should hold about d² pairs. Positive weights blur the read long before that, so "
        "the two losses are measured apart.",
        ("dims", "beta"),
    ),
    "Your facts": Panel(
        "facts",
        "facts",
        "Try your own facts",
        "Type facts or upload them, choose how large the state is, and see which come back.",
        shown=("text", "file", "dim", "separator", "header", "key_column", "value_column", "encoding"),
        run_after="file",
        reading="file",
        folded=("gamma", "beta", "charset", "window_of", "seed", "device"),
        choices={
            **_STATES,
            **_READING,
            "encoding": {"phrase": "Whole phrase", "words": "Sum of words"},
        },
        sliders={"dim": (2, 128, 1), **_SLIDERS},
        fixed={"model": None},
        uploads=_FACT_FILES,
        overrides={"file": "text"},
        resets={"file": _FILE_SETTINGS},
        explains="leaks",
        lead=2,
        live=True,
        recorded={"facts": "Capitals"},
    ),
    "In a prompt": Panel(
        "asked",
        "facts",
        "Ask a trained model for your facts",
        "The facts go into a language model's prompt, and it is asked for each. This takes a minute or two "
        "on two CPU cores, and longer for a larger model.",
        shown=("text", "file", "model"),
        reading="file",
        folded=(*_FILE_SETTINGS, "reads", "seed", "device"),
        defaults={"reads": 64},
        choices=_READING,
        uploads=_FACT_FILES,
        overrides={"file": "text"},
        resets={"file": _FILE_SETTINGS},
        borrows={"facts": ("text", "file", *_FILE_SETTINGS)},
        lead=2,
        recorded={"facts_twins": "The twins", "facts_distilgpt2": "distilgpt2"},
        fixed={"mechanisms": FactsConfig.mechanisms},  # every twin is asked, and a pick chooses among them
        run="Ask",
    ),
    "Age": _probe(
        "age",
        "What is forgotten?",
        "Overfill the state. With no gate every pair fades alike; a gate gives up the old ones to keep "
        "the new.",
        ("gamma", "pairs", "dims"),
        lead=2,
    ),
    "Overwriting": _probe(
        "overwrite",
        "Where forgetting wins",
        "The same keys are written again with new values, and only the newest is right.",
        ("gamma", "pairs", "writes"),
    ),
    "Update": _probe(
        "update",
        "What the delta rule is for",
        "A few keys get new values, and the rest must stay. Adding cannot take the old value out, and a "
        "gate fades everything. The delta rule replaces one key's value; β says how much of it.",
        ("gamma", "beta", "pairs"),
    ),
    "Filler": _probe(
        "filler",
        "Where forgetting loses",
        "The pairs that matter come first, and filler follows. A gate that cannot tell them apart keeps "
        "the filler.",
        ("gamma", "pairs", "filler"),
        recorded={"recall_filler": "Gates and the delta rule", "recall_filler_layers": "Today's layers"},
    ),
    "Needle": _probe(
        "needle",
        "A needle in a long context",
        "A few pairs are hidden among many, which stream through the state a block at a time.",
        ("lengths", "gamma"),
        recorded={"recall_needle_gpu": "Longest run"},
        beside=True,
        live=False,
        defaults={**PROBES["needle"], "dims": (64,), "gamma": 0.98},
    ),
    "Bytes": _probe(
        "bytes",
        "The verdict: recall for the bytes",
        "Each mechanism at several head dimensions, on one axis of memory.",
        ("pairs", "dims"),
    ),
    "Trained": Panel(
        "sweep",
        "sweep",
        "Do learned keys and gates change this?",
        "Tiny models are trained to give each key's value, a task known as MQAR: plainly, with filler "
        "between the pairs, or with each key written twice.",
        recorded={"sweep": "Gates and the delta rule", "sweep_layers": "Today's layers"},
        figures=tuple(
            f"{kind}{task}" for kind in ("recovered", "trained") for task in ("-overwrite", "", "-filler")
        ),
        lead=2,
        run=None,
    ),
    "Train one": Panel(
        "train",
        "train",
        "Train one yourself",
        "The same model and tasks, trained while you watch. The default takes under a minute on two CPU "
        "cores.",
        shown=("mechanism", "dim", "task"),
        choices={"task": {"plain": "Plain", "filler": "Filler", "overwrite": "Overwriting"}},
        sliders={"dim": (4, 64, 1)},
        recorded={"train": "Recorded"},
        history=history,
        lead=2,
        picker=False,
        run="Train",
    ),
}


def build(page: Page) -> None:
    models = {"model": {twins.ALL: "All six twins", **twin_labels(), **model_labels()}}  # the host's own list
    for label, panel in PANELS.items():
        choices = {**panel.choices, **(models if "model" in panel.shown else {})}
        page.add(replace(panel, label=label, choices=choices))
