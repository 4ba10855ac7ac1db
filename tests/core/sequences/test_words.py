import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.sequences.words import after_fact, earlier_copy, words


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("“Milo’s” well-known, 4,721 – x_y…", ["Milo’s", "well-known", "4,721", "x_y"]),
        ("🦉 𝒳y, z", ["𝒳y", "z"]),
        ("ฉันชื่อสมชาย", ["ฉัน", "ชื่อ", "สมชาย"]),
        ("मेरा नाम", ["मेरा", "नाम"]),
        ("می\u200cخواهم.", ["می\u200cخواهم"]),
    ],
)
def test_words_in_any_script(text, wanted):
    assert [text[start:end] for start, end in words(text)] == wanted


@given(
    st.lists(st.sampled_from(["Max", "max", "Maxwell", "ax", "Иван", "47", "4721"]), min_size=1, max_size=8)
)
def test_the_earlier_copy_is_the_latest_whole_word_and_prose_goes_after_it(parts):
    text = "; ".join(parts)
    *before, word = words(text)
    copies = [span for span in before if text[slice(*span)].lower() == parts[-1].lower()]
    assert (fact := earlier_copy(text, word)) == max(copies, default=None)
    assert (fact[1] if fact else 0) <= after_fact(text, fact, word) <= word[0]
