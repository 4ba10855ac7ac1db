import codecs
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from linlens.core.runs.errors import InputError
from linlens.core.runs.textfile import check_charset, decode, read_text, tidied

CLEAN = "Zoë’s café\n\nserves crème brûlée – €4\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_way_of_saving_reads_like_the_clean_file(tmp_path, encoding, ending):
    path = tmp_path / "notes.txt"
    path.write_bytes(CLEAN.replace("\n", ending).encode(encoding))
    assert read_text(path, limit_bytes=1000) == (CLEAN, "Windows-1252" if encoding == "cp1252" else None)


def test_decomposed_accents_are_composed():
    assert tidied(unicodedata.normalize("NFD", CLEAN * 500)) == CLEAN * 500


def test_composing_never_takes_a_long_run_of_marks_at_once(monkeypatch):
    """That would take quadratic time."""
    lengths, normalize = [], unicodedata.normalize
    monkeypatch.setattr(
        unicodedata, "normalize", lambda form, x: lengths.append(len(x)) or normalize(form, x)
    )
    assert len(tidied("q" + "\u0301\u0316" * 10_000)) == 20_001 and max(lengths) <= 1100


@pytest.mark.parametrize("place", [0.0, 0.01, 0.5, 0.999])
def test_a_stray_byte_in_a_large_file_is_refused_with_its_line(place):
    lines = [CLEAN.replace("\n", " ").encode()] * 40_000
    lines[at := int(place * len(lines))] += b"\xe9"
    with pytest.raises(InputError, match=rf"not valid UTF-8 text \(line {at + 1:,}\)"):
        decode(b"\n".join(lines), "f")


@pytest.mark.parametrize(("encoding", "charset"), [("utf-8", None), ("utf-16", None), ("cp1252", "cp1252")])
def test_a_large_file_whose_accents_come_late(encoding, charset):
    text = "plain words\n" * 100_000 + CLEAN
    assert decode(text.encode(encoding), "f", charset).text == text


@given(st.text(st.characters(exclude_categories=["C"])), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_any_text_survives(text, encoding):
    assert tidied(decode(text.encode(encoding), "f").text) == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "binary"),
        ("Zoë ".encode() + b"caf\xe9", "save it as UTF-8"),
        (codecs.BOM_UTF16_LE + b"a\0b", "UTF-16"),
        (b"x" * 1001, "limit of 1,000 bytes"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, data, cause):
    path = tmp_path / "notes.txt"
    path.write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_text(path, limit_bytes=1000)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot read gone\.txt"):
        read_text(tmp_path / "gone.txt", limit_bytes=10)


@pytest.mark.parametrize(
    ("text", "charset"), [("Привет, мир! Как дела?", "cp1251"), ("今日は良い天気ですね。", "shift_jis")]
)
def test_another_encoding_is_read_and_named(text, charset):
    found = decode(text.encode(charset), "f")
    assert found.text == text and text.encode(found.charset) == text.encode(charset)


@pytest.mark.parametrize("name", ["klingon", "base64", "punycode", "a\0"])
def test_an_unknown_charset_is_refused(name):
    with pytest.raises(InputError, match="charset must name"):
        check_charset(name)


@given(st.binary(max_size=60), st.sampled_from([None, "utf-8", "utf-16", "cp1252"]))
def test_any_bytes_are_read_or_refused(data, charset):
    with suppress(InputError):
        assert "\r" not in tidied(decode(data, "f", charset).text)
