"""Which of a result's lines an export draws."""

from collections.abc import Sequence

from ...core.runs import Result
from ..figures import Card, card, cards
from ..figures.only import ON_PAGE, ON_SLIDE, few, narrowed, widest
from .slide import Style


def count_lines(drawn: Card) -> int:
    """Those of mechanisms. Bands, bars and guides do not count."""
    traces = drawn.chart.figure.data if drawn.chart.figure else ()
    return sum(t.type == "scatter" and "mechanism" in (t.meta or {}) and len(t.x) > 1 for t in traces)


def fitted(result: Result, name: str | None, style: Style, among: Sequence[str] | None = None) -> Card:
    """A figure where nobody has chosen its lines."""
    return thinned(result, card(result, name, among), style, among)


def thinned(
    result: Result, whole: Card, style: Style, among: Sequence[str] | None = None, keep: Sequence[str] = ()
) -> Card:
    """Slides and recordings keep the few most telling lines of `whole`, which was drawn from `result`.

    The mechanisms in `keep` come first.
    """
    most = ON_SLIDE if style.slide else ON_PAGE
    if count_lines(whole) <= most or not (style.slide or result.provenance.get("recorded")):
        return whole
    others = [name for name in few(narrowed(result, among) if among else result, most) if name not in keep]
    chosen = [*keep, *others[: max(0, most - len(keep))]]
    return next(iter(cards(widest(result), [whole.name], chosen)), whole)
