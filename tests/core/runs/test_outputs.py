import pytest

from linlens.core.runs.errors import InputError
from linlens.core.runs.outputs import Output, claimed_folder


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_named_file_is_replaced_by_a_whole_one_and_never_by_a_part(tmp_path, capsys):
    (path := tmp_path / "r.json").write_text("old")
    Output(path).write(b"whole")
    assert contents(tmp_path) == {"r.json": "whole"} and capsys.readouterr().err == ""
    for part in (b"one part", b"another"):
        Output(path).write(part, partial=True)
    assert contents(tmp_path) == {"r.json": "whole", "r-2.json": "one part", "r-3.json": "another"}
    assert f"to {tmp_path / 'r-3.json'}; {path} is as it was" in capsys.readouterr().err


@pytest.mark.parametrize("before", [False, True])
def test_two_runs_that_name_one_file_are_both_kept(tmp_path, before):
    if before:
        (tmp_path / "r.json").write_text("old")
    first, second = Output(tmp_path / "r.json"), Output(tmp_path / "r.json")
    first.write(b"first")
    second.write(b"second")
    assert contents(tmp_path) == {"r.json": "first", "r-2.json": "second"}


def test_a_folder_is_one_runs_at_a_time_and_is_left_as_it_was_found(tmp_path):
    folder = tmp_path / "runs" / "a"
    with (
        claimed_folder(folder),
        pytest.raises(InputError, match="another run is writing"),
        claimed_folder(folder),
    ):
        pass
    assert list(tmp_path.iterdir()) == []
    with claimed_folder(folder):
        (folder / "x").write_text("mine")
    assert contents(folder) == {"x": "mine"}
