"""The probes' figures. Each applies to the results of one probe."""

from .. import Draw, Figure
from . import capacity, forgetting, needle, sizes, update


def _figure(name: str, probe: str, question: str, draw: Draw, wide: bool) -> Figure:
    return Figure(name, question, draw, wide, when=lambda result: result.config.get("probe") == probe)


FIGURES = (
    _figure("pairs", "pairs", "How many pairs come back?", sizes.pairs, True),
    _figure("capacity", "capacity", "How does capacity grow with the head dimension?", capacity.growth, True),
    _figure("collapse", "capacity", "Is it pairs ÷ d² that matters?", capacity.collapse, True),
    _figure("age", "age", "Which pairs are forgotten?", forgetting.age, False),
    _figure("kept", "age", "Does a gate make more room?", forgetting.kept, False),
    _figure("overwrite", "overwrite", "Is the newest value read?", forgetting.overwrite, True),
    _figure("update", "update", "Can some facts change while the rest stay?", update.update, True),
    _figure("filler", "filler", "Do the pairs outlast the filler?", forgetting.filler, True),
    _figure("needle", "needle", "Is the needle found?", needle.needle, True),
    _figure("bytes", "bytes", "What does a byte of memory buy?", sizes.verdict, True),
)
