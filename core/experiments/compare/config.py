"""Settings for comparing the twins on a text."""

from dataclasses import dataclass

from ...runs import Config, option
from ...sequences.limits import MOST_CHARACTERS
from ...sequences.twins import CONTEXT
from ..model_options import check_text, own_option, twins_option
from ..options import device_option

# Written before the twins were trained, and not changed to suit them. Each ends on its answer.
PRESETS = {
    "A name": "The old lighthouse keeper had a cat named Pepper. Storms came all winter, and no boat reached "
    "the island. The keeper was not lonely, for he had a cat named Pepper",
    "A list": "She packed a rope, a lamp, some bread, a map and a knife. At the door she counted them again: "
    "a rope, a lamp, some bread, a map",
    "Code": "def area(width, height):\n    return width * height\n\n"
    "def volume(width, height, depth):\n    return depth * area(width, height",
    "Nothing repeats": "It was late in the evening when the travellers came down from the hills, and they "
    "were glad to see a light in the window",
}


@dataclass(frozen=True)
class CompareConfig(Config):
    text: str = option(PRESETS["A name"], f"Any text of up to {CONTEXT:,} tokens", high=MOST_CHARACTERS)
    distance: int = option(
        0,
        "Tokens of prose to put after the sentence that gives the word",
        label="Prose between fact and question",
        low=0,
        high=CONTEXT,
    )
    token: int | None = option(
        None, "Ask about the word that this token is in; empty is the last word", low=0, high=CONTEXT - 1
    )
    shade: str = option("elu", "The twin whose loss over softmax shades the text", label="Shade by", high=300)
    mechanisms: tuple[str, ...] = twins_option()
    truncate: bool = option(False, "Keep the start of a text that is too long", label="Cut to the context")
    own: tuple[str, ...] | None = own_option()
    device: str = device_option()

    def check(self) -> None:
        check_text(self.text)
