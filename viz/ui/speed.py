"""The Speed tab."""

from .page import Page
from .panel import Panel


def build(page: Page) -> None:
    page.add(
        Panel(
            "speed",
            "throughput",
            title="What do I gain, from which length, and in how much memory?",
            intro="Time your own shape on this device. Your run appears beside the recording, "
            "point by point, and every point is checked against an fp64 reference before it is timed.",
            shown=("modes", "batch", "heads", "dim"),
            choices={
                "modes": {
                    "prefill": "Prefill",
                    "train": "Training",
                    "decode": "Decode",
                    "forms": "Three forms",
                    "chunks": "Chunk size",
                },
                "backends": {"triton": "Triton kernel", "torch": "PyTorch", "fla": "fla-core"},
            },
            recorded={
                "throughput": "Everything, for elu+1",
                "throughput_mechanisms": "Gate, delta rule, window",
                "throughput_layers": "Today's layers",
                "throughput_grouped": "Decode with grouped heads",
                "throughput_64x512": "Large batch",
                "throughput_128x32": "d = 128",
            },
            beside=True,
            run="Time it here",
        )
    )
