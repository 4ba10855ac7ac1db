"""A twin's training loss."""

from ...core.runs import Result
from ...core.runs.units import counted
from . import Chart, Figure, draw, words


def loss(result: Result) -> Chart:
    rows, name = result.rows, result.config["mechanism"]
    figure = draw.canvas("Step", "Training loss, nats", yaxis_rangemode="tozero")
    draw.line(figure, name, *draw.columns(rows, "step", "loss"))
    draw.guide(figure, "Held-out text, at the end", [0, rows[-1]["step"]], [result.extra["held_out"]] * 2)
    takeaway = (
        f"After {counted(rows[-1]['step'], 'step')}, the loss of {words.named(name)} on held-out text is "
        f"{result.extra['held_out']:.2f} nats."
    )
    drills = " It includes the drills, whose random tokens cannot be predicted the first time."
    return Chart(figure, takeaway, "Each point is a mean over steps." + drills * result.config["drills"])


FIGURES = (Figure("loss", "Does it learn?", loss),)
