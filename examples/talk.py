"""Put a figure in a talk: run an experiment, export a slide, and embed it in reveal.js and Quarto.

python examples/talk.py [FOLDER]
"""

import subprocess
import sys
from pathlib import Path

import linlens

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "talk")
folder.mkdir(exist_ok=True)

result = linlens.run("recall", probe="pairs", dims=[64], mechanisms=["softmax", "elu", "identity"])
result.save(folder / "recall.json")
plot = [
    "plot",
    str(folder / "recall.json"),
    "--figure",
    "pairs",
    "--slide",
    "--out",
    str(folder / "recall.html"),
]
subprocess.run([sys.executable, "-m", "linlens", *plot], check=True)

# The exported file needs no network and scales to its frame, so it makes a whole slide.
(folder / "reveal-slide.html").write_text(
    '<section data-background-iframe="recall.html" data-background-interactive></section>\n'
)
(folder / "talk.qmd").write_text(
    "---\nformat: revealjs\nresources: [recall.html]\n---\n\n"
    '## {background-iframe="recall.html" background-interactive="true"}\n'
)
print(
    f"Paste {folder / 'reveal-slide.html'} into a reveal.js deck, or run: quarto render {folder / 'talk.qmd'}"
)
