"""Settings for reading back the user's own facts."""

from dataclasses import dataclass

from ...mechanisms.table import MECHANISMS
from ...runs.options import Config, option
from ...runs.textfile import read_text
from ..options import (
    beta_option,
    check_states,
    device_option,
    dim_option,
    gamma_option,
    mechanisms_option,
    seed_option,
    window_of_option,
)
from .factfile import MOST_FACTS, SEPARATORS, Facts, parse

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
    file: str | None = option(
        None,
        "Read the facts from this text or CSV file instead",
        label="Or a file, read instead",
        high=4096,
        local=True,
    )
    separator: str = option("auto", "What stands between a key and its value", choices=("auto", *SEPARATORS))
    header: str = option(
        "auto", "Whether the first row names the columns", label="Header row", choices=("auto", "yes", "no")
    )
    mechanisms: tuple[str, ...] = mechanisms_option(("softmax", "elu", "identity", "delta"))
    dim: int = dim_option(16, 2, 256)
    gamma: float = gamma_option(0.95)
    encoding: str = option(
        "phrase",
        "phrase gives each key a random vector; words sums one for each word, so similar keys overlap",
        label="Keys as vectors",
        choices=("phrase", "words"),
    )
    window_of: str = window_of_option()
    read: int | None = option(
        None, "Explain the read of this fact, counted from 1; by default a failed one", low=1, high=MOST_FACTS
    )
    read_from: str | None = option(None, "The mechanism whose read is explained", choices=MECHANISMS)
    seed: int = seed_option()
    device: str = device_option()
    beta: float = beta_option()

    def check(self) -> None:
        check_states(self.mechanisms, self.dim)
        if not self.file:
            self.facts()

    def facts(self) -> Facts:
        text = read_text(self.file, limit_bytes=FACTS_BYTES) if self.file else self.text
        table = bool(self.file and self.file.lower().endswith((".csv", ".tsv")))
        return parse(text, self.separator, self.header, columns_first=table)
