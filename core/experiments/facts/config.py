"""Settings for reading back the user's own facts."""

from dataclasses import dataclass
from pathlib import Path

from ...mechanisms.table import MECHANISMS
from ...runs import Config, InputError, option
from ...runs.textfile import read_text
from .. import options
from .factfile import MOST_FACTS, Facts, parse
from .rows import MOST_COLUMNS, SEPARATORS

EXAMPLE_FACTS = "\n".join(
    f"capital of {pair}"
    for pair in (
        *("Peru: Lima", "Kenya: Nairobi", "Japan: Tokyo", "Norway: Oslo", "Egypt: Cairo", "Canada: Ottawa"),
        *("Vietnam: Hanoi", "Portugal: Lisbon", "Ghana: Accra", "Chile: Santiago", "Nepal: Kathmandu"),
        *("Hungary: Budapest", "Cuba: Havana", "Morocco: Rabat", "Ireland: Dublin", "Jordan: Amman"),
        *("Colombia: Bogotá", "Finland: Helsinki", "Senegal: Dakar", "Thailand: Bangkok", "Greece: Athens"),
        *("Fiji: Suva", "Poland: Warsaw", "Uruguay: Montevideo", "Oman: Muscat", "Iceland: Reykjavík"),
        *("Zambia: Lusaka", "Austria: Vienna", "Mongolia: Ulaanbaatar", "Ecuador: Quito", "Latvia: Riga"),
        "Australia: Canberra",
    )
)
FACTS_BYTES = 2**20


@dataclass(frozen=True)
class FactsConfig(Config):
    text: str = option(
        EXAMPLE_FACTS,
        "One fact a line, as “key: value” or as two columns",
        label="Your facts",
        high=FACTS_BYTES,
    )
    file: str | None = options.path_option("Read the facts from here", label="Or a text, CSV or Anki file")
    charset: str | None = options.charset_option()
    separator: str = option("auto", "What stands between a key and its value", choices=("auto", *SEPARATORS))
    header: str = option(
        "auto", "Whether the first row names the columns", label="Header row", choices=("auto", "yes", "no")
    )
    key_column: int | None = option(None, "Counted from 1", low=1, high=MOST_COLUMNS)
    value_column: int | None = option(None, "Counted from 1", low=1, high=MOST_COLUMNS)

    # Without a model, the facts are hashed into each mechanism's state.
    mechanisms: tuple[str, ...] = options.mechanisms_option(("softmax", "elu", "identity", "delta"))
    dim: int = options.dim_option(16, 2, 256)
    gamma: float = options.gamma_option(0.95)
    beta: float = options.beta_option()
    encoding: str = option(
        "phrase",
        "phrase gives each key a random vector; words sums one for each word, so similar keys overlap",
        label="Keys as vectors",
        choices=("phrase", "words"),
    )
    window_of: str = options.window_of_option()
    read: int | None = option(
        None, "Explain the read of this fact, counted from 1; by default a failed one", low=1, high=MOST_FACTS
    )
    read_from: str | None = option(None, "The mechanism whose read is explained", choices=MECHANISMS)

    # With one, they go into its prompt.
    model: str | None = option(
        None,
        "Put the facts in the prompt of a causal language model, by Hub name or folder; of twins/NAME; "
        "or of all twins",
        high=1000,
    )
    reads: int = option(
        64, "With a model: questions at each number of facts", label="Questions", low=1, high=4096
    )
    seed: int = options.seed_option()
    device: str = options.device_option()

    def check(self) -> None:
        options.check_states(self.mechanisms, self.dim)
        if self.columns and self.columns[0] == self.columns[1]:
            raise InputError(f"the key and the value cannot both be in column {self.columns[0]}")
        if self.file:
            self.forget("text")
        else:
            self.facts()

    @property
    def columns(self) -> tuple[int, int] | None:
        """With only one given, the other is the first column, or else the second."""
        key, value = self.key_column, self.value_column
        return (key or 1 + (value == 1), value or 1 + (key == 1)) if key or value else None

    def facts(self) -> tuple[Facts, str | None]:
        """The facts, and the file's encoding if it is not Unicode."""
        text, charset = read_text(self.file, FACTS_BYTES, self.charset) if self.file else (self.text, None)
        table = bool(self.file and self.file.lower().endswith((".csv", ".tsv")))
        return parse(text, self.separator, self.header, self.columns, table), charset

    def reading(self, parsed: Facts, charset: str | None) -> str:
        """One line from which the user can tell whether the facts were read as meant."""
        source = Path(self.file).name if self.file else "the text"
        first = "; ".join(f"“{fact.key:.40}” → “{fact.value:.40}”" for fact in parsed.facts[:3])
        more = "; …" if len(parsed.facts) > 3 else "."
        return f"From {source}{f' ({charset})' if charset else ''}: {first}{more} {' '.join(parsed.notes)}"
