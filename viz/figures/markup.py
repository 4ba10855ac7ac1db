"""What a figure's HTML may hold. A result can come from a stranger, so nothing in it may run or fetch."""

import nh3

_TABLE = {"table", "tbody", "td", "th", "thead", "tr"}
_CLEANER = nh3.Cleaner(
    tags={"b", "bdi", "br", "button", "div", "i", "p", "small", "span"} | _TABLE,
    attributes={"*": {"class", "dir", "role", "scope", "style", "tabindex", "title", "type"}},
    generic_attribute_prefixes={"aria-", "data-"},
    filter_style_properties={"--w", "border-color"},
    link_rel=None,
)


def clean(markup: str) -> str:
    return _CLEANER.clean(markup)
