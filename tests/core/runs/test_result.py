import json

import pytest

from linlens.core.runs.errors import InputError, out_of_memory
from linlens.core.runs.result import Result

RESULT = Result(
    "recall", {"seed": 0}, {"backend": "torch"}, [{"mechanism": "elu", "keys": "Zoë"}], {"S": [[1.5]]}
)


def test_a_file_holds_the_extras_beside_the_required_keys(tmp_path):
    RESULT.save(tmp_path / "r.json")
    data = json.loads((tmp_path / "r.json").read_text())
    assert list(data) == ["format", "experiment", "config", "provenance", "rows", "S"]
    assert data["format"] == 1
    assert Result.load(tmp_path / "r.json") == RESULT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor_reads_the_same(tmp_path, encoding):
    text = json.dumps(RESULT.to_dict(), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "r.json").write_bytes(text.encode(encoding))
    assert Result.load(tmp_path / "r.json") == RESULT


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "no format number"),
        ('{"format": 2}', "format 2, newer than the format 1 .* upgrade linlens"),
        ('{"format": 1}', "'experiment' is missing"),
        (RESULT.to_json().replace("1.5", "NaN"), "holds NaN"),
        (RESULT.to_json().replace("1.5", "1e999"), "holds 1e999"),
        (RESULT.to_json().replace("mechanism", "m"), "row 1 names no mechanism"),
    ],
    ids=range(8),
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "r.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Result.load(tmp_path / "r.json")


def test_a_failed_save_leaves_the_old_file(tmp_path):
    RESULT.save(tmp_path / "r.json")
    with pytest.raises(ValueError, match="not JSON compliant"):
        Result("recall", {}, {}, [{"mechanism": "elu", "accuracy": float("nan")}]).save(tmp_path / "r.json")
    assert Result.load(tmp_path / "r.json") == RESULT
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]


def test_only_running_out_of_memory_counts_as_it():
    assert "ran out of memory" in str(out_of_memory(RuntimeError("CUDA out of memory. Tried to allocate")))
    assert out_of_memory(RuntimeError("shapes differ")) is None
