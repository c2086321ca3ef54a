import os
import threading

import pytest
from support.streams import outputs

import dstreams
from dstreams.errors import OutageError


class Client:
    def __init__(self):
        self.lock = threading.Lock()  # So it cannot be pickled.
        self.name = os.getpid(), os.urandom(8)


def test_each_worker_makes_one_and_keeps_it_between_batches(sc):
    client = dstreams.resource(Client)
    on_driver = client.get()
    seen = outputs(sc, [range(100)] * 4, lambda s: s.map(lambda _: client.get().name))
    names = {name for batch in seen.values() for name in batch}
    assert len(names) == len({pid for pid, _ in names}) <= 2
    assert on_driver.name not in names
    assert client.get() is on_driver


def test_two_resources_of_one_function_are_apart(sc):
    first, second = dstreams.resource(Client), dstreams.resource(Client)
    assert sc.range(4).map(lambda _: first.get() is second.get()).collect() == [False] * 4


def test_an_outage_in_making_it_is_waited_out(sc, tmp_path):
    def connect():
        if not (tmp_path / "tried").exists():
            (tmp_path / "tried").touch()
            raise OutageError("The server is down.")
        return 10

    number = dstreams.resource(connect)
    assert sc.range(50_000).map(lambda n: n + number.get()).sum() == sum(range(10, 50_010))


def test_it_needs_a_function():
    with pytest.raises(TypeError, match="resource needs a function"):
        dstreams.resource(Client())
