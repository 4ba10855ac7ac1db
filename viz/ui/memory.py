"""The Memory tab: how much fits, what is forgotten, and what gates win back."""

from ...core.experiments.recall.config import PROBES
from ...core.experiments.train.config import RECALL, TRACKING, TrainConfig
from ...core.mechanisms.table import MECHANISMS
from ...core.runs import Result, Row
from ...core.sequences import twins
from ..figures import theme
from ..figures.train import history
from .board import Board
from .form import READING, RUN, Form, model_labels, twin_labels
from .outline import Outline
from .panel import Panel, Probe

_SLIDERS = {"gamma": (0.5, 1.0, 0.001), "beta": (0.0, 2.0, 0.05)}
_SIZES = ("pairs", "writes", "filler", "lengths", "depths")  # each probe takes only some of these
_FILE_SETTINGS = ("separator", "header", "key_column", "value_column")

_FITS = {
    "pairs": Probe("Pairs stored", "Write more and more random pairs, then ask for each key's value."),
    "capacity": Probe(
        "Blur or capacity?",
        "A d × d state should hold about d² pairs. Positive weights blur the read long before that, so "
        "the two losses are measured apart.",
    ),
    "bytes": Probe(
        "Recall for the bytes", "Each mechanism at several head dimensions, on one axis of memory."
    ),
}
_FORGETS = {
    "age": Probe("Old pairs", "Overfill the state, then ask for pairs of each age."),
    "overwrite": Probe(
        "Overwritten keys",
        "Forgetting helps here: the same keys get new values again and again. Only the newest counts.",
    ),
    "update": Probe(
        "A few updates",
        "A few keys get new values, and the rest must stay. Adding cannot take the old value out, and a "
        "gate fades everything. The delta rule replaces one key's value; β says how much of it.",
    ),
    "filler": Probe(
        "Filler",
        "Forgetting hurts here: the pairs that matter come first, and filler follows. A gate that cannot "
        "tell them apart keeps the filler.",
    ),
    "needle": Probe(
        "A needle",
        "A few pairs are hidden in a long context. A run takes a while, so it waits for the button.",
        controls=PROBES["needle"],
    ),
}


def _recall(probes: dict[str, Probe], *shown: str) -> Form:
    takers = {size: [name for name in probes if size in PROBES[name]] for size in _SIZES}
    when = {size: {"probe": names} for size, names in takers.items() if names}
    return Form(
        shown,
        folded=(*when, "gamma", "key_scale", "window_of", "reads", "seed", "device"),
        live=True,
        slow={"probe": ("needle",)},
        when=when,
        defaults={"probe": next(iter(probes))},
        sliders=_SLIDERS,
    )


def _facts() -> Form:
    models = {twins.ALL: "All seven twins", **twin_labels(), **model_labels()}
    in_a_state = ("dim", "encoding", "gamma", "beta", "window_of", "mechanisms")
    header = {"auto": "auto", "yes": "Yes: the first row names the columns", "no": "No: it is a fact too"}
    return Form(
        ("text", "file", READING, "model", RUN, "dim", *_FILE_SETTINGS, "encoding"),
        folded=("gamma", "beta", "charset", "window_of", "reads", "seed", "device"),
        live=True,
        slow={"model": list(models)},
        when={**{name: {"model": (None,)} for name in in_a_state}, "reads": {"model": list(models)}},
        choices={
            "model": {None: "None: an untrained state", **models},
            "header": header,
            "encoding": {"phrase": "Whole phrase", "words": "Sum of words"},
        },
        sliders={"dim": (2, 128, 1), **_SLIDERS},
        uploads={"file": (".txt", ".csv", ".tsv", ".md")},
        resets={"file": (*_FILE_SETTINGS, "charset")},
    )


def _usual(result: Result) -> Row:
    """What is at its task's default is shown as auto, so that it follows a change of task."""
    name = result.config["mechanism"]  # a saved result may be of a plugin that is not loaded
    usual = TrainConfig.parse(
        {"task": result.config["task"]} | ({"mechanism": name} if name in MECHANISMS else {})
    ).to_dict()
    follow = ("length", "test_length", "steps", "batch", "learning_rate")
    return {option: None for option in follow if result.config.get(option) == usual[option]}


def _train() -> Form:
    tasks = {"plain": "Plain", "filler": "Filler", "overwrite": "Overwriting", "parity": "Parity"}
    flipping = {"mechanism": "deltanet", "max_beta": 2}
    return Form(
        ("mechanism", "max_beta", "dim", "task"),
        folded=None,
        run="Train",
        when={
            "max_beta": {"mechanism": [name for name, rule in MECHANISMS.items() if rule.beta]},
            "pairs": {"task": RECALL},
            "test_length": {"task": tuple(TRACKING)},
        },
        presets={
            "Learn parity": flipping | {"task": "parity"},
            "Follow the cups": flipping | {"task": "cups"},
        },
        choices={
            "mechanism": {name: theme.label(name) for name in MECHANISMS},
            "max_beta": {None: "auto", 1: "1: erases", 2: "2: can flip"},
            "task": tasks | {"cups": "Three cups"},
        },
        sliders={"dim": (4, 64, 1)},
        restated=_usual,
    )


def build(page: Outline) -> None:
    layers = "Today's layers"
    recalled = [kind + task for kind in ("recovered", "trained") for task in ("-overwrite", "", "-filler")]
    page.add(
        Panel(
            "fits",
            "recall",
            "How much fits?",
            "Softmax keeps every key–value pair. Linear attention adds them all into one fixed matrix, its "
            "state.",
            {
                "recall_pairs": "β = 1",
                "recall_pairs_beta": "β = 0.1",
                "recall_capacity": "",
                "recall_bytes": "",
            },
            _recall(_FITS, "dims", "pairs", "beta"),
            probes=_FITS,
        ),
        Panel(
            "forgets",
            "recall",
            "What is forgotten?",
            "A full state blurs all of its pairs alike. A gate fades the old ones to keep the new, and the "
            "delta rule replaces what one key held.",
            {f"recall_{name}": "" for name in ("age", "overwrite", "update", "needle_gpu")}
            | {"recall_filler": "Gates and the delta rule", "recall_filler_layers": layers},
            _recall(_FORGETS, "gamma", "beta", "pairs", "writes", "filler", "lengths", "dims"),
            Board(lead=2),
            probes=_FORGETS,
        ),
        Panel(
            "facts",
            "facts",
            "Do my facts come back?",
            "Type facts or upload them, and see which a state of your chosen size returns. Or choose a "
            "trained model, which gets them in its prompt: that takes a minute or two on two CPU cores.",
            {"facts": "In a state", "facts_twins": "In the twins", "facts_distilgpt2": "In distilgpt2"},
            _facts(),
            Board(lead=2, explains="leaks"),
        ),
        Panel(
            "sweep",
            "sweep",
            "Do learned keys and gates change this?",
            "Tiny models are trained to give each key's value, a task known as MQAR: plainly, with filler "
            "between the pairs, or with each key written twice.",
            {"sweep": "Gates and the delta rule", "sweep_layers": layers},
            Form(run=None, fixed={"test_length": None}),  # a saved sweep that has one opens in the next panel
            Board(["patterns", *recalled, "curves"], lead=2),
        ),
        Panel(
            "tracking",
            "sweep",
            "What can a state do that softmax cannot?",
            "Two games of keeping track. Parity: read bits, and say after each whether the 1s so far are odd "
            "or even. Cups: a ball is under one of three cups, each token swaps two, and you say where it "
            "is. Softmax has to work the answer out afresh from all the tokens so far; a state can carry it "
            "along, if a token can flip it. The delta rule (here DeltaNet) takes away β times what the state "
            "holds for a key: β = 1 turns x into 0, but β = 2 turns x into −x, and a second flip brings it "
            "back. The models train on short games and are tested on long ones.",
            {"tracking": "Trained long", "tracking_short": "Trained briefly"},
            board=Board(["tracking", "tracking-cups", "patterns"], lead=2, picker=False),
        ),
        Panel(
            "train",
            "train",
            "Train one yourself",
            "The same models and tasks, trained while you watch. Each takes under a minute on two CPU cores.",
            {"train": ""},
            _train(),
            Board(lead=2, picker=False, history=history),
        ),
    )
