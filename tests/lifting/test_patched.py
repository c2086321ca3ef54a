"""A function of the standard library that the user has replaced is still the one that is called."""

import functools
import json
import operator
from decimal import Decimal

import pytest

LINES = ['{"price": 0.10}'] * 3


def price(line):
    return json.loads(line)["price"]


def wrap_loads(monkeypatch):
    loads = json.loads
    exact = functools.wraps(loads)(lambda text: loads(text, parse_float=Decimal))
    monkeypatch.setattr(json, "loads", exact)


def replace_decoder(monkeypatch):
    monkeypatch.setattr(json, "_default_decoder", json.JSONDecoder(parse_float=Decimal))


def change_default(monkeypatch):
    monkeypatch.setitem(json.loads.__kwdefaults__, "parse_float", Decimal)


def replace_method(monkeypatch):
    monkeypatch.setattr(json.JSONDecoder, "decode", lambda *_: {"price": Decimal("0.10")})


@pytest.mark.parametrize("patch", [wrap_loads, replace_decoder, change_default, replace_method])
def test_json_that_is_patched_after_it_was_lifted(lifted, monkeypatch, patch):
    prices = lifted.parallelize(LINES, 1).map(price)
    assert prices.collect() == [0.1] * 3
    patch(monkeypatch)
    assert prices.collect() == [Decimal("0.10")] * 3


def test_an_operator_that_is_patched(lifted, monkeypatch):
    monkeypatch.setattr(operator, "add", max)
    pairs = lifted.parallelize([("a", 2), ("a", 3)], 1)
    assert pairs.reduceByKey(operator.add).collect() == [("a", 3)]
    assert pairs.map(lambda pair: operator.add(pair[1], 1)).collect() == [2, 3]


def test_a_lifted_sum_goes_past_64_bits(lifted):
    pairs = lifted.parallelize([f"a {2**62}"] * 6, 2).map(lambda line: line.split(" "))
    totals = pairs.map(lambda words: (words[0], int(words[1]))).reduceByKey(operator.add)
    assert totals.collect() == [("a", 6 * 2**62)]
