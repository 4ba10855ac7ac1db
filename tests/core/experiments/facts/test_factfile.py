import csv
import io
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linlens
from linlens.core.experiments.facts.config import FactsConfig
from linlens.core.experiments.facts.factfile import parse
from linlens.core.runs.errors import InputError

CAPITALS = [("Peru", "Lima"), ("Colombia", "Bogotá"), ("New Zealand", "Wellington")]


def pairs(text, **options):
    return [fact[1:] for fact in parse(text, **options).facts]


def written(pattern):
    return "".join(pattern.format(*each) + "\n" for each in CAPITALS)


@pytest.mark.parametrize(
    "pattern",
    [
        *("{}: {}", "{}:{}", "{}：{}", "{} = {}", "{} -> {}", "{} - {}", "- {}: {}", "1. {}: {}"),
        *("{},{}", "{}, {}", "{};{}", "{}\t{}", '"{}","{}"', "{};{};;", ",{},{}", "| {} | {} |"),
        *("{}: {}\r", "{};{}\n;", "\n{},{}\n", "  {}\u00a0:  {} ", "\x1b[32m{}: {}\x1b[0m"),
    ],
)
def test_ways_of_writing_a_fact(pattern):
    assert pairs(written(pattern)) == CAPITALS


@pytest.mark.parametrize(
    "top",
    [
        *("My capitals\n", "My capitals,\n,\n", "Country,Capital\n", "sep=,\n", "```csv\n"),
        *("Capitals, as of May\n\n", "# capitals, mine\n", "Export: May, 3, 2024\n\nkey,value\n"),
    ],
)
def test_what_stands_above_the_facts_is_passed_over(top):
    assert pairs(top + written("{},{}")) == CAPITALS


def test_what_is_passed_over_is_reported():
    read = parse("Capitals:\nCountry: Capital\n" + written("{}: {}"))
    assert [fact.line for fact in read.facts] == [3, 4, 5]
    assert read.notes[1:] == [
        "Line 1 (“Capitals”) was taken as a title.",
        "Line 2 (“Country, Capital”) was taken as the header.",
    ]


def test_a_header_picks_its_columns():
    assert pairs("Note,Value,Key\n" + written("x,{1},{0}")) == CAPITALS
    assert pairs("x,y,z\n" + written("{1},-,{0}"), columns=(3, 1), header="yes") == CAPITALS
    assert pairs("Land,Stadt\n" + written("{},{}"), header="yes") == CAPITALS
    assert pairs("key,value\n" + written("{},{}"), header="no")[0] == ("key", "value")


def test_separators_inside_a_cell_stay_there():
    assert pairs("lunch: 12:30\nseat: Washington, D.C.") == [("lunch", "12:30"), ("seat", "Washington, D.C.")]
    assert pairs("lunch,12:30\ntea,16:00") == [("lunch", "12:30"), ("tea", "16:00")]
    assert pairs("milk;1,5\nbread;2,25") == [("milk", "1,5"), ("bread", "2,25")]
    films = "Alien: Covenant,2017\nDune: Part Two,2024"
    assert pairs(films, table=True)[0] == pairs(films, separator="comma")[0] == ("Alien: Covenant", "2017")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_from_a_spreadsheet(tmp_path, encoding):
    path = tmp_path / "facts.csv"
    path.write_bytes(("Capitals;\n;\n" + written("{};{}")).replace("\n", "\r\n").encode(encoding))
    assert [fact[1:] for fact in FactsConfig(file=str(path)).facts()[0].facts] == CAPITALS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "there are no facts"),
        ("just some words", "line 1 .* has no colon"),
        ("a: 1\nb: 2\nc 3\nd: 4", "line 3 .* has no colon"),
        ("a: 1\n\nb:\nd: 4", "line 3"),
        ("a,1\n,2\nc,3", "line 2 .* has no key"),
        ("Washington, D.C.,USA\nLima,Peru\nOslo,Norway", "line 1 .* has 3 columns"),
        ("a,1,x\nb,2,y", "line 1 .* has 3 columns"),
        ('a,1\nb,"2\nc,3\nd,4', "line 2 opens a quote"),
        pytest.param("a,1\nb" + ",2" * 1000, "line 2 has 1,001 columns; the limit", id="wide"),
        ("a: 1\nb: 1", "two facts with different values"),
        pytest.param("a: 1\nb: " + "x" * 501, "line 2 has a cell of 501", id="long"),
        pytest.param("".join(f"k{i}: {i}\n" for i in range(5001)), "5,001 facts", id="many"),
    ],
)
def test_a_refusal_names_the_line(text, message):
    with pytest.raises(InputError, match=message):
        parse(text)


CELLS = st.text('abé记 ,;:"<=', max_size=8).map(lambda text: " ".join(f"x{text}y".split()))


@given(
    st.lists(st.tuples(CELLS, CELLS), min_size=2, max_size=6, unique_by=lambda r: r[1]),
    st.sampled_from(",;\t"),
)
def test_a_written_table_reads_back(rows, mark):
    file = io.StringIO()
    csv.writer(file, delimiter=mark).writerows([("key", "value"), *rows])
    assert pairs(file.getvalue(), table=True) == rows


@given(st.text('ab1 ,;:\t"|#\n\r', max_size=40), st.sampled_from(["auto", "yes", "no"]))
def test_any_text_is_read_or_refused(text, header):
    try:
        facts = parse(text, header=header).facts
    except InputError as error:
        assert "\n" not in str(error)
    else:
        assert all(fact.key and fact.value for fact in facts)


ANKI = (
    "#separator:Semicolon\n#html:true\n#guid column:1\n#deck column:2\n#tags column:5\n"
    'g1;French;la <i>pomme</i>;"apple<br>fruit";food\ng2;French;"le&nbsp;pain";bread;\n'
)


@pytest.mark.parametrize(
    ("text", "expected", "note"),
    [
        (ANKI, [("la pomme", "apple fruit"), ("le pain", "bread")], "column 3 and values from column 4"),
        (
            "big,grand; gros\nsmall,petit; menu",
            [("big", "grand; gros"), ("small", "petit; menu")],
            "semicolon",
        ),
        ("Nile - 6,650 km\nRhine - 1,233 km", [("Nile", "6,650 km"), ("Rhine", "1,233 km")], "comma"),
        ("Perth, WA - sun\nHobart, TAS - rain", [("Perth, WA", "sun"), ("Hobart, TAS", "rain")], "comma"),
        ("3. Okt: Einheit\n9. Nov: Mauer", [("3. Okt", "Einheit"), ("9. Nov", "Mauer")], "colon"),
        ("1. Mai: a\n2. Mai: b", [("1. Mai", "a"), ("2. Mai", "b")], "colon"),
        ("1. sun: hot\n2. ice: cold", [("sun", "hot"), ("ice", "cold")], "those of a list"),
        (
            "Pet: Rex\nLegs: 4\nEyes: 2\nTails: 1",
            [("Pet", "Rex"), ("Legs", "4"), ("Eyes", "2"), ("Tails", "1")],
            "4 facts",
        ),
        ("Dutch,Danish\nhond,hund", [("Dutch", "Danish"), ("hond", "hund")], "if it is a header"),
        (",word,meaning\n0,un,one\n1,deux,two", [("un", "one"), ("deux", "two")], "column 2 and values"),
        ("Q: 1+1?\nA: 2\nQ: 2+2?\nA: 4", [("1+1?", "2"), ("2+2?", "4")], "make one fact"),
        ('a\t"x\nb\ty"\nc\tz', [("a", "x b y"), ("c", "z")], "Quotes join lines 1 to 2"),
    ],
)
def test_each_guess_is_right_or_shown(text, expected, note):
    read = parse(text)
    assert [fact[1:] for fact in read.facts] == expected
    assert note in " ".join(read.notes)


def test_a_section_heading_is_named_as_one():
    with pytest.raises(InputError, match=r"line 3 .*Fish.* heads a section"):
        parse("Birds:\nowl: hoots\nFish:\ncod: silent")


def test_the_result_names_its_source_encoding_and_first_facts(tmp_path):
    path = tmp_path / "towns.csv"
    path.write_bytes("Polska,Łódź\nCzechy,Plzeň\n".encode("cp1250"))
    found, forced = (linlens.run("facts", file=str(path), charset=name) for name in (None, "cp1252"))
    assert found.extra["reading"].startswith("From towns.csv (Windows-1250): “Polska” → “Łódź”; “Czechy”")
    assert (found.provenance["charset"], forced.provenance["charset"]) == ("Windows-1250", "cp1252")
    assert forced.rows[0]["value"] == "£ódŸ"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\r" * 80_000, "lines; the limit"),
        ("a: b" + "\u0301\u0316" * 20_000, "line 1 has"),
        (" " * 10**6, "line 1 has"),
    ],
    ids=["returns", "marks", "spaces"],
)
def test_lengths_are_checked_before_anything_costly(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(text)


@given(
    st.lists(
        st.sampled_from(
            ["#html:true\n", "#deck column:1\n", "sep=;\n", "key,value\n", "Q: ", "1. ", *'a<>&,;"\t\n']
        )
    ),
    st.sampled_from(["auto", "comma", "colon"]),
    st.sampled_from(["auto", "yes"]),
    st.sampled_from([None, (2, 1), (1, 9)]),
)
@settings(max_examples=400)
def test_any_mixture_of_forms_is_read_or_refused(parts, separator, header, columns):
    with suppress(InputError):
        assert all(
            fact.key and fact.value for fact in parse("".join(parts), separator, header, columns).facts
        )
