import base64
import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, processors

from linlens.core.experiments import run
from linlens.core.runs.errors import InputError
from linlens.core.sequences.models.tokens import open_reader
from tests.tiny_models import CONTEXT, finish, tiny_model


@pytest.fixture(scope="module")
def reader():
    return finish(open_reader(tiny_model()))


def test_tokens_that_share_a_character_are_numbered(reader):
    assert reader.tokenize("ë记").labels == ["ë[1/2]", "ë[2/2]", "记[1/3]", "记[2/3]", "记[3/3]"]


@given(
    st.text(
        st.characters(exclude_categories=["Cs"], exclude_characters="\r\ufeff[]"), min_size=1, max_size=30
    )
)
def test_labels_spell_the_text(reader, text):
    labels = reader.tokenize(text).labels
    firsts = [label for label in labels if not re.search(r"\[[2-9]/\d\]$", label)]
    assert re.sub(r"\[1/\d\]", "", "".join(firsts)) == text


@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("utf-8", "\r\n")]
)
def test_a_file_gives_the_tokens_of_its_text_however_it_was_saved(tmp_path, reader, encoding, ending):
    text = "Zoë has\na cat 🙂"
    (tmp_path / "a.txt").write_bytes(f"{text}\n".replace("\n", ending).encode(encoding))
    result = run("sharpness", file=str(tmp_path / "a.txt"), model=tiny_model())
    assert result.extra["tokens"] == reader.tokenize(text).labels


def test_text_past_the_context_is_refused_unless_a_cut_is_asked_for(reader):
    text = "to" + " be" * CONTEXT
    with pytest.raises(InputError, match="161 tokens, past the context limit of 160"):
        reader.tokenize(text)
    cut = reader.tokenize(text, truncate=True)
    assert (len(cut.ids), len(cut.labels), cut.total) == (160, 160, 161)


def test_a_text_that_brings_the_start_token_gets_no_second(tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "model")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(["<s>"])
    start = [("<s>", tokenizer.token_to_id("<s>"))]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    tokenizer.save(str(folder / "tokenizer.json"))
    reader = finish(open_reader(str(folder)))
    assert reader.tokenize("<s>to be").labels == reader.tokenize("to be").labels == ["<s>", "to", " be"]


def test_kimis_tokenizer_is_read_without_its_code(tmp_path):
    tokens = [
        *(bytes([i]) for i in range(256)),
        b"to",
        b" to",
        b"Be",
        b"oB",
        b"12",
        b"123",
        b"1234",
        b"o\xe8",
    ]
    lines = (f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens))
    (tmp_path / "tiktoken.model").write_text("".join(lines))
    special = {"266": {"content": "[EOS]"}}
    settings = {"auto_map": {"AutoTokenizer": ["own.Tokenizer", None]}, "added_tokens_decoder": special}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    (tmp_path / "config.json").write_text('{"model_type": "kimi_linear"}')
    found = finish(open_reader(str(tmp_path))).tokenize("toBe to记 1234[EOS]")
    assert found.ids == (256, 258, 257, *"记 ".encode(), 261, ord("4"), 266)
