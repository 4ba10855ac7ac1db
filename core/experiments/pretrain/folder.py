"""A twin's folder. It gets a checkpoint as the run goes, and the weights and the result at its end."""

from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from torch import Tensor

from ...mechanisms.fingerprint import changed, fingerprint
from ...mechanisms.table import MECHANISMS
from ...runs import InputError
from ...runs.outputs import Output, free_name
from ...sequences.twins import CHECKPOINT, RESULT, RUN_FILES, TOKENIZER, UNSTATED, WEIGHTS, store, vocabulary


class Folder:
    """One that holds anything but this very run is refused."""

    def __init__(self, path: Path, recipe: dict[str, Any]) -> None:
        self.path, self.checkpoint = path, path / CHECKPOINT
        present = [name for name in RUN_FILES if (path / name).exists()]
        self._said = [self._read(x) for x in [x for x in present if x in (CHECKPOINT, WEIGHTS)] or present]
        # A run goes on as it began: by its edition of the recipe, and with its way of holding text out.
        self.by_tails = bool(self._said) and "split" not in self._said[0]
        self.recipe = {name: x for name, x in recipe.items() if name != "edition" or not self._first_edition}
        self._check()

    def _read(self, name: str) -> dict[str, Any]:
        if (said := store.read_about(self.path / name)) is None:
            raise InputError(
                f"{self.path} holds a {name} that pretrain cannot go on from, as it is damaged or not its "
                "own; name another folder"
            )
        return said

    @property
    def _first_edition(self) -> bool:
        return any("edition" not in said["recipe"] for said in self._said)

    def _check(self) -> None:
        for said in self._said:
            begun, asked = UNSTATED | said["recipe"], UNSTATED | self.recipe
            for setting in (*self.recipe, *UNSTATED):
                if (was := begun.get(setting)) != (value := asked[setting]):
                    change = "other texts" if setting == "texts" else f"{setting} {was}, not {value}"
                    raise InputError(f"{self.path} holds a run with {change}; name another folder")

    def take(self, tokenizer: Tokenizer, texts: str, tokens: int) -> None:
        """Complete the recipe with the digest of the texts, and their count of tokens."""
        self.recipe |= {"texts": texts, "tokens": tokens}
        self._check()
        path = self.path
        if (path / TOKENIZER).exists() and vocabulary.read(path / TOKENIZER).to_str() != tokenizer.to_str():
            raise InputError(f"{path} holds the {TOKENIZER} of something else; name another folder")
        self.about = {"recipe": self.recipe, "tokenizer": vocabulary.digest(tokenizer)}
        self.about |= self._rule()
        self.about |= {} if self.by_tails else {"split": "files"}
        # Until there are weights, a file of the result's name is not this run's.
        self.result = Output(path / RESULT if (path / WEIGHTS).exists() else free_name(path / RESULT))
        self.saved = store.read_tensors(self.checkpoint, self._said[0]) if self.checkpoint.exists() else {}

    def _rule(self) -> dict[str, Any]:
        """The fingerprint of a registered rule, which must be that of the run so far."""
        rule = MECHANISMS.get(self.recipe["mechanism"])
        if rule is None or not rule.edition:
            return {}
        now = fingerprint(rule, self.recipe["dim"] // self.recipe["heads"])
        if any(changed(said.get("rule", now), now) for said in self._said):
            raise InputError(f"{rule.name} has changed since {self.path} was trained; name another folder")
        return {"rule": now}

    @property
    def done(self) -> int:
        return int(self.saved.get("embed.weight.step", 0))

    def restore(self, live: dict[str, Tensor]) -> None:
        for name, x in live.items() if self.saved else ():
            if name not in self.saved or self.saved[name].shape != x.shape:
                raise store.damaged(self.checkpoint, f"{name} is missing or has another shape")
            x.copy_(self.saved[name])

    def save(self, live: dict[str, Tensor]) -> None:
        if all(x.isfinite().all() for x in live.values()):  # or the last good one would be lost
            store.write_tensors(self.checkpoint, live, self.about)
