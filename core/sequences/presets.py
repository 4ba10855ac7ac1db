"""Texts written for the page. Each stops just before something that it has already said."""

PRESETS = {
    "fact": (
        "The old lighthouse keeper has a cat named Pepper. Storms came all winter, and no boat reached "
        "the island. What is the name? The keeper has a cat named"
    ),
    "list": "Pack: rope, lamp, bread, map, salt, knife, tent. Check again: rope, lamp, bread, map, salt,",
    "code": (
        "def area(width, height):\n  return width * height\n\n"
        "def volume(width, height, depth):\n  return depth * area(width,"
    ),
}
