import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.runs.errors import InputError
from linlens.core.sequences.twins import SHIPPED, TOKENIZER, corpus, vocabulary
from tests.tiny_models import finish

TOKENS = vocabulary.read(SHIPPED / TOKENIZER)


def read(folder, files, **options):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return finish(corpus.read_folder(folder, **options))


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_a_folder_reads_alike_however_its_files_were_saved(tmp_path, encoding, ending):
    words = "The café was shut.\nSo we went home.\n" * 20
    texts = read(tmp_path, {"a.txt": words.replace("\n", ending).encode(encoding)})
    assert [texts.train[0] + texts.held_out[0], len(texts.train)] == [words, 1]
    assert len(texts.held_out[0]) == int(0.03 * len(words))


def test_short_files_are_held_out_whole_and_long_ones_give_their_ends(tmp_path):
    lines = [f"This is line {i % 300} of many.\n" for i in range(400)]
    book = "Once upon a time there was a book.\n" * 2000
    texts = read(tmp_path, {"book.txt": book, **{f"line{i:03}.txt": line for i, line in enumerate(lines)}})
    end, *whole = texts.held_out
    assert end == book[-int(0.03 * len(book)) :] and 12 <= len(whole) <= 24
    assert set(whole) <= set(lines) - set(texts.train)  # nor is a copy of one trained on
    assert sum(map(len, texts.train + texts.held_out)) == len(book) + sum(map(len, lines))


def test_json_lines_give_their_text_field(tmp_path):
    rows = [json.dumps({"id": i, "text": f"Zoë “{i}”\r\nagain"}) for i in range(50)]
    others = ['{"title": "x"}', "[1]", "{broken", '{"text": 5}', '{"text": "\\ud83d"}']
    texts = read(tmp_path, {"rows.jsonl": "\r\n".join([*rows, "", *others])})
    assert sorted(texts.train + texts.held_out) == sorted(f"Zoë “{i}”\nagain\n" for i in range(50))
    assert "5 lines of JSON without a text field" in texts.notice


def test_links_are_followed_runs_are_left_out_and_all_that_is_passed_over_is_counted(tmp_path):
    texts, elsewhere = tmp_path / "texts", tmp_path / "elsewhere"
    read(elsewhere, {"b.txt": "linked " * 99})
    texts.mkdir()
    for name, target in {"link": elsewhere, "loop": texts, "broken": tmp_path / "gone"}.items():
        (texts / name).symlink_to(target)
    run = {f"old run/{name}": "{}" for name in ("model.safetensors", "tokenizer.json", "result.json")}
    picture = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))
    files = {
        "a.txt": "plain " * 99,
        ".hidden": "no",
        "empty.txt": " ",
        "p.png": picture,
        "new run/x.txt": "no",
    }
    found = read(texts, files | run, out=texts / "new run")
    assert [each.split()[0] for each in found.train] == ["plain", "linked"]
    assert found.notice == (
        "Text files read: 2. 7 passed over: 1 hidden, 1 that cannot be opened, 1 reached twice through "
        "links, 2 from a training run, 1 empty, 1 unreadable (the first because p.png is not a text file: "
        "it holds binary data)."
    )


def test_a_folder_just_past_the_limit_is_not_said_to_be_at_it(tmp_path, monkeypatch):
    monkeypatch.setattr(corpus, "MOST_BYTES", 2**12)
    with pytest.raises(InputError, match="holds more than the limit of 4 KiB"):
        read(tmp_path, {"a.txt": "a" * (2**12 + 1)})


def test_accents_take_little_more_memory_than_ascii(tmp_path):
    (tmp_path / "a.txt").write_text(text := "The café was “shut”, so we went home again.\n" * 100_000)
    read(tmp_path / "first", {"a.txt": "café"})  # the detector's tables are loaded once
    tracemalloc.start()
    finish(corpus.read_folder(tmp_path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7 * len(text)


@given(st.lists(st.text(max_size=50), max_size=3))
def test_tokens_lose_nothing_of_any_text(texts):
    assert TOKENS.decode(finish(corpus.tokenized(texts, TOKENS)).tolist()) == "".join(texts)
