"""Stored members of an enum keep their names when the enum is edited."""

import enum
import pickle
import sys
import types

import pytest

from dstreams.errors import CheckpointError
from dstreams.inspection.export import as_data
from dstreams.inspection.standins import Loader
from dstreams.storage.pickles import dumps, dumps_flat, loads


@pytest.fixture
def define(monkeypatch):
    def define(base, names):
        module = types.ModuleType("orders")
        monkeypatch.setitem(sys.modules, "orders", module)
        module.Status = base("Status", names, module="orders")
        return module.Status

    return define


@pytest.mark.parametrize("base", [enum.Enum, enum.IntEnum, enum.Flag, enum.IntFlag])
@pytest.mark.parametrize("dump", [dumps, dumps_flat, lambda value: dumps([*value, lambda: 0])])
def test_a_member_is_inserted(define, base, dump):
    old = define(base, "NEW PAID")
    data = dump([{old.PAID: old.NEW}])
    new = define(base, "CANCELLED NEW PAID")
    for load in loads, pickle.loads, Loader().loads:
        [(key, value)] = load(data)[0].items()
        assert key is new.PAID
        assert value is new.NEW


def test_combinations_of_flags(define):
    old = define(enum.IntFlag, {"ALL": 3, "READ": 1, "WRITE": 2})
    data = dumps([old(0), old.ALL, old.WRITE | 64, ~old.READ])
    new = define(enum.IntFlag, {"ALL": 7, "ADMIN": 1, "READ": 2, "WRITE": 4})
    assert loads(data) == [new(0), new.READ | new.WRITE, new.WRITE | 64, new.WRITE]


@pytest.mark.parametrize("base", [enum.Enum, enum.Flag])
def test_a_name_that_has_gone_is_refused_and_an_alias_leads_on(define, base):
    data = dumps(define(base, "PAID").PAID)
    define(base, "SETTLED")
    with pytest.raises(CheckpointError, match=r"Status\.PAID is stored"):
        loads(data)
    new = define(base, {"SETTLED": 4, "PAID": 4})
    assert loads(data) is new.SETTLED


def test_names_are_shown_without_the_class(define, monkeypatch):
    flag = define(enum.Flag, "READ WRITE")
    data = dumps([flag.WRITE, flag.READ | flag.WRITE])
    monkeypatch.delitem(sys.modules, "orders")
    assert as_data(Loader().loads(data)) == ["WRITE", "READ|WRITE"]
