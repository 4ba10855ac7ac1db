import linlens
from linlens.viz import figures

SMALL = {"dim": 8, "chunk": 16, "device": "cpu", "interpret": False}


def test_the_errors_are_plotted_and_a_missing_kernel_is_not_claimed():
    result = linlens.run("agreement", length=40, **SMALL)
    chart = figures.card(result, "errors").chart
    plotted = {each.name: list(each.x) for each in chart.figure.data}
    assert plotted["Chunked"] == [
        row["error"] for row in result.rows if (row["form"], row["status"]) == ("chunked", "ok")
    ]
    assert chart.takeaway.startswith("The three forms are within")
    assert "Triton kernel skipped" in chart.note


def test_the_pairs_that_each_form_scores():
    rows = figures.card(linlens.run("agreement", length=40, **SMALL), "blocks").rows
    assert [row["pairs_scored"] for row in rows] == [820, 136 + 136 + 36, 0]


def test_a_single_token_has_no_curve_along_the_sequence():
    result = linlens.run("agreement", length=1, dtype="float64", **SMALL)
    assert [card.name for card in figures.cards(result)] == ["errors", "checks", "blocks", "regrouping"]


def test_a_failed_check_is_told_once_and_a_fault_comes_before_a_difference(registry):
    linlens.register("peeks", weights=lambda scores: scores.nan_to_num(neginf=0).softmax(-1))
    result = linlens.run("agreement", mechanisms=["elu", "peeks"], equal_to="delta", length=40, **SMALL)
    errors, checks = (figures.card(result, name).chart for name in ("errors", "checks"))
    assert checks.takeaway.startswith("Peeks fails “Causal”") and "(elu+1) fails “Equals" in checks.note
    assert errors.takeaway.startswith("The three forms are within") and "Look at" not in errors.note
    assert "Triton kernel skipped for linear attention (elu+1)" in errors.note
