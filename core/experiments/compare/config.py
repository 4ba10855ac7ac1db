"""Settings for comparing the twins on a text."""

from dataclasses import dataclass

from ...runs import Config, option
from ...sequences.limits import MOST_CHARACTERS
from ...sequences.twins import CONTEXT
from ..model_options import check_text, own_option, twins_option
from ..options import device_option

# Each ends on its answer. The first is worded so that every twin scores near its mean over many names.
PRESETS = {
    "A name": "Her youngest cousin was named Mabel. The women carried their baskets down to the river and "
    "began to wash the linen. That night she wrote to the cousin named Mabel",
    "A list": "She packed a rope, a lamp, some bread, a map and a knife. At the door she counted them again: "
    "a rope, a lamp, some bread, a map",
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
    shade: str = option(
        "elu", "The twin, or folder, whose loss over softmax shades the text", label="Shade by", high=300
    )
    mechanisms: tuple[str, ...] = twins_option()
    truncate: bool = option(False, "Keep the start of a text that is too long", label="Cut to the context")
    own: tuple[str, ...] | None = own_option()
    device: str = device_option()

    def check(self) -> None:
        check_text(self.text)
