"""The quick ways through JSON, CSV and regular expressions agree with the exact ones."""

import json
import random

import polars as pl
import pytest

from dstreams.sql.formats import json_paths
from dstreams.sql.formats.csv_reading import CsvReader
from dstreams.sql.formats.json_reading import JsonReader
from dstreams.sql.formats.regexes import UntranslatableRegex, translate
from dstreams.sql.types import as_type

ODD_VALUES = [
    "null", "true", "0", "-0", "-0.0", "1.50", "1e3", "1e400", "300", "3000000000", "0.00001", "01",
    "12345678.5", "99999999999999999999", "0.1234567890123456789", '""', '"x"', '"NaN"', '"1,5"',
    '"a\\"b"', '"\\ud83d"', '"é😀"', '"\t"', '"2024-02-30"', '"2024-03-10 02:30:00"', "[]", "{}",
    "[1,null]", '{"a":1,"a":2}', '{"a":"x"}', "NaN", "1.", "'x'", '1,"v":2',
]  # fmt: skip
USUAL_VALUES = {
    "string": ['"text"', "12", "1.25"],
    "tinyint": ["7"],
    "bigint": ["7", "null"],
    "float": ["1.1"],
    "double": ["2.5"],
    "boolean": ["false"],
    "decimal(5,2)": ["1.005", '"2.5"'],
    "timestamp": ['"2024-03-10T14:05:09.5Z"', "1710079509"],
    "date": ['"2024-03-10"'],
    "binary": ['"YWI="'],
    "array<int>": ["[1,2]"],
    "map<string,string>": ['{"a":"b"}'],
    "struct<a:int,z:array<int>>": ['{"a":1}'],
}


def records(usual, rng):
    """Enough of them for a layout to be looked for."""
    texts = [f'{{"id":{n}, "v": {usual},"other":"o"}}' for n in range(1200)]
    odd = [f'{{"id":1, "v": {value},"other":"o"}}' for value in ODD_VALUES]
    odd += [f'{{"id":1, "v": {usual},"other":{value}}}' for value in ODD_VALUES]
    odd += [None, "", "[]", "null", texts[0][:-1], texts[0] * 2, f'{{"v":{usual}}}']
    for text in odd:
        texts.insert(rng.randrange(1, len(texts)), text)
    return texts, [texts.index(text) for text in [texts[0], *odd]]


@pytest.mark.parametrize("is_from_file", [False, True])
@pytest.mark.parametrize("kind", USUAL_VALUES)
def test_json_is_read_alike_in_every_way(kind, is_from_file):
    reader = JsonReader(as_type(f"id int, v {kind}"), {}, "America/New_York", is_from_file)
    for usual in USUAL_VALUES[kind]:
        texts, places = records(usual, random.Random(1))
        few = pl.Series(texts).gather(places)
        expected = repr([column.to_list() for column in reader._exactly(few)])
        assert repr([column.to_list() for column in reader.read(few)]) == expected
        whole = reader.read(pl.Series(texts))
        assert repr([column.gather(places).to_list() for column in whole]) == expected


@pytest.mark.parametrize("path", ["$.v", "$.v.a", "$.v[1]", "$.other"])
@pytest.mark.parametrize("usual", ['"text"', "1.5", '{"a":1}', "[1,2]"])
def test_a_path_finds_the_same_in_a_column_as_in_one_text(path, usual):
    texts, places = records(usual, random.Random(2))
    found = json_paths.find_all(json_paths.parse_path(path), pl.Series(texts)).gather(places)
    assert found.to_list() == [json_paths.find(texts[place] or "", path) for place in places]


def test_a_file_keeps_the_text_of_a_value_that_is_read_as_a_string():
    reader = JsonReader(as_type("a string, b string"), {}, "UTC", is_from_file=True)
    texts = pl.Series(['{"a": 1.50, "b": {"c": [1, 2]}}'])
    assert reader.read(texts).values.to_list() == [{"a": "1.50", "b": '{"c": [1, 2]}'}]


def test_json_that_is_nested_too_deeply_is_malformed():
    reader = JsonReader(as_type("a string"), {}, "UTC")
    texts = ['{"a":' + "[" * depth + "]" * depth + "}" for depth in (900, 100_000)]
    assert reader.read(pl.Series(texts)).is_malformed.to_list() == [False, True]


def test_fields_may_have_any_name():
    names = ['a"b', "*", "^.*$", "é", "f0", ""]
    schema = as_type(", ".join(f"`{name}` int" for name in names))
    text = json.dumps(dict(zip(names, range(6), strict=True)))
    (row,) = JsonReader(schema, {}, "UTC").read(pl.Series([text])).values
    assert list(row.values()) == list(range(6))


def test_csv_judges_only_the_cells_that_are_wanted():
    reader = CsvReader(as_type("a int, b int, c string"), {}, "UTC", wanted=[2, 0])
    values, is_malformed = reader.read(pl.Series(["1,x,y", "2", 'x,1,"y,z",4']))
    assert [tuple(row.values()) for row in values] == [("y", 1), (None, 2), ("y,z", None)]
    assert is_malformed.to_list() == [False, False, True]


def any_pattern(rng, depth=2):
    atoms = ["a", "b", ".", r"\w", r"\s", "[^a]", "é", "^", "$", r"\b", r"\n", "(?i:A)"]
    parts = []
    for _ in range(rng.randint(1, 3)):
        atom = f"({any_pattern(rng, depth - 1)})" if depth and rng.random() < 0.3 else None
        parts.append((atom or rng.choice(atoms)) + rng.choice(["", "", "*", "+", "?", "+?", "{2}"]))
    return rng.choice(["", "", "|"]).join(parts)


def test_polars_matches_as_python_does_where_it_is_trusted():
    rng = random.Random(3)
    texts = pl.Series(["".join(rng.choices("aab \né", k=rng.randint(0, 6))) for _ in range(40)])
    trusted = 0
    for pattern in (any_pattern(rng) for _ in range(120)):
        regex = translate(pattern)
        if regex.polars is None:
            continue
        trusted += 1
        sure = texts.filter(~texts.str.contains(regex.doubtful)) if regex.doubtful else texts
        for group in range(regex.python.groups + 1):
            matches = map(regex.python.search, sure)
            expected = [match and match[group] for match in matches]
            assert sure.str.extract(regex.polars, group).to_list() == expected, pattern
    assert trusted > 40


@pytest.mark.parametrize("pattern", [r"\p{IsGreek}", "(?x)a b", r"\G", "(?<=a+)b"])
def test_what_cannot_be_translated_is_refused(pattern):
    with pytest.raises(UntranslatableRegex):
        translate(pattern)
