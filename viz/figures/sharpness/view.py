"""What the sharpness figures share: the open head and query, and how to name them."""

from functools import cached_property
from typing import Any

from ....core.mechanisms.rule import Rule
from ....core.runs import Result, Row
from ....core.runs.units import counted
from .. import claims, theme, words

_INEXACT = "The output of {} is no weighted sum of the values, so its weights only sketch it. "
_SYNTHETIC = {"needle": "A needle among random vectors, ", "random": "Random vectors, "}
NO_WEIGHT = "The query gives no weight to any key that is shown."


class View:
    def __init__(self, result: Result) -> None:
        self.result, self.first_key = result, int(result.config["hide_first"])
        self.tokens: list[str] = result.extra["tokens"]
        self.query_weights: dict[str, list[float]] = result.extra["query_weights"]
        self.mechanisms = list(result.extra["maps"])
        self.learned = result.extra.get("learned", {})  # empty unless a model is drawn as it was trained
        trained = self.learned.get("mechanism", [])
        self.own = trained[self["layer"] :][:1]  # what the open head was trained with
        self.kinds = [{"softmax": "softmax", "window": "windowed"}.get(name, "linear") for name in trained]

    def __getitem__(self, name: str) -> Any:
        return self.result.extra["view"][name]

    @cached_property
    def signed(self) -> bool:
        weights = (w for rows in self.result.extra["maps"].values() for row in rows for w in row if w)
        known = words.known_rows([*self.mechanisms, *self.own])
        return any(m.signed for m in known) or any(w < 0 for w in weights)

    def at(self, position: int, column: str) -> dict[str, Any]:
        return {row["mechanism"]: row[column] for row in self.result.rows if row["position"] == position}

    def spread(self, position: int) -> str:
        return claims.lesson(
            claims.contrast(self.at(position, "effective_keys"), "{:,.1f}".format),
            "{more} spreads the weight of {query} over more keys than {less}: in effect {numbers}.",
            "{more} spreads the weight of {query} over, in effect, {high} keys.",
            NO_WEIGHT,
            query=self.name(position),
        )

    def name(self, position: int) -> str:
        """A position, for a sentence."""
        if self["kind"] == "text":
            return words.quoted(words.token(self.tokens[position]))
        return "the needle" if position == self["target"] else f"token “{position}”"

    def pointing(self) -> str:
        """How much weight each mechanism puts on the key that softmax, or else the first, likes best.

        Weights are shares of Σ|w|, so their sizes can be compared whatever their signs.
        """
        rows = [self.query_weights.get("softmax", []), *self.query_weights.values()]
        if (lead := next(filter(any, rows), None)) is None:
            return NO_WEIGHT
        key = max(range(len(lead)), key=lambda s: abs(lead[s]))
        found = claims.contrast({name: abs(w[key]) for name, w in self.query_weights.items()}, words.percent)
        assert found is not None
        negative = any(self.query_weights[name][key] < 0 for name in found.keys)
        return claims.lesson(
            found,
            "from {query}, {more} gives {key} more weight than {less}{sign}: {numbers}."
            if negative
            else "{more} points from {query} at {key} more sharply than {less}: {high} of the weight "
            "against {low}.",
            "from {query}, {more} gives {key} {high} of the weight{sign}.",
            query=self.name(self["query"]),
            key=self.name(key),
            sign=", by size and whatever the sign" * negative,
        )

    def key_title(self, block: int) -> str:
        notes = [f"peaks of {block}"] * (block > 1) + ["first hidden"] * self.first_key
        return f"Key ({', '.join(notes)})" if notes else "Key"

    def subject(self) -> str:
        """The small print that every figure of one head starts with."""
        head = f"layer {self['layer']}, head {self['head']}" if self["layers"] > 1 else f"head {self['head']}"
        own = "".join(f", trained with {words.named(name)}" for name in self.own)
        if window := self.learned.get("window"):
            own += f" of {counted(window, 'token')}"
        return f"{self.source()}, {head}{own}. {self.settings()}"

    def source(self) -> str:
        size = f"{counted(len(self.tokens), 'token')}, head dimension {self['width']}"
        if self["kind"] == "tensors":
            return f"{self['name']}, read as {self['layers']} × {self['heads']} heads over {size}"
        return _SYNTHETIC.get(self["kind"], "") + size

    def settings(self) -> str:
        config, chosen, given = self.result.config, words.known_rows(self.mechanisms), self["given"]
        gated = [m for m in chosen if m.gate and not m.own_gate and not (m.selective and "log_gate" in given)]
        takers = {"log_gate": [m for m in chosen if m.selective], "beta": [m for m in chosen if m.beta]}
        notes = {
            **{_use_of(name, takers[name]): True for name in given},
            words.cut_notice(self.result): True,
            f"q and k are multiplied by {config['scale']:g}. ": config["scale"] != 1,
            "The first token is hidden and the rest rescaled. ": config["hide_first"],
            f"Gate γ = {config['gamma']:g}. ": bool(gated),
            words.feature_gates(m.name for m in gated): True,
            f"The window holds {counted(self['window'], 'token')}. ": any(each.windowed for each in chosen),
            "Signed weights are divided by Σ|w|. ": self.signed,
            **{_INEXACT.format(words.named(name)): name in self.mechanisms for name in self["inexact"]},
        }
        return "".join(note for note, applies in notes.items() if applies)

    def token_axis(self, title: str, count: int, most_ticks: int = 40) -> dict[str, Any]:
        """Positions, labelled by token. Tokens as categories would merge when they repeat."""
        axis: dict[str, Any] = {"title": {"text": title}, "showgrid": False, "tickformat": "d"}
        if self["kind"] != "text" or self["block"] > 1:
            return axis | ({"dtick": 1} if count < 12 else {})
        labels = [theme.escape(words.token(text)) for text in self.tokens[:count]]
        if count > most_ticks:
            return axis | {"labelalias": {str(t): f"{t} {label}" for t, label in enumerate(labels)}}
        size = {"tickfont": {"size": 10}} if count > 20 else {}
        return axis | {"tickmode": "array", "tickvals": list(range(count)), "ticktext": labels, **size}

    def query_rows(self) -> list[Row]:
        scores, asked = self.result.extra["query_scores"], self["query"]
        return [
            {"mechanism": name, "query": asked, "key": s, "token": token, "score": scores[s], "weight": w}
            for name, weights in self.query_weights.items()
            for s, (token, w) in enumerate(zip(self.tokens, weights, strict=False))
            if s >= self.first_key
        ]


def _use_of(array: str, takers: list[Rule]) -> str:
    if not takers:
        return f"None of these mechanisms takes the file's {array}; Gated DeltaNet and KDA do. "
    return f"The file's {array} is used by {words.listing([words.named(m.name) for m in takers])}. "
