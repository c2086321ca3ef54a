"""Reads files of other nodes, from the actors whose workers wrote them."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError

from dstreams.storage.entries import Extent
from dstreams.storage.remote_files import Address, DurableStore, Fetched


def author_of(path: str) -> str:
    """The worker's name. A file is named after its task, and that after its worker."""
    return os.path.basename(path).rpartition("-")[0]


def result_of(reference: Any) -> Any:
    """Unlike `ray.get`, this does not lend the actor's CPU to others while it waits."""
    return reference.future().result()


class Peers:
    def __init__(self, stores: Mapping[str, DurableStore]) -> None:
        """`stores`, by folder, are asked for what no actor has."""
        self._stores = stores
        # None for those that are gone, or were an earlier driver's.
        self._actors: dict[str, Any] = {}

    def give_up_on(self, names: Iterable[str]) -> None:
        self._actors.update(dict.fromkeys(names))

    def fetch(self, wanted: Sequence[Address]) -> list[Fetched]:
        by_author: defaultdict[str, list[Address]] = defaultdict(list)
        for address in wanted:
            by_author[author_of(address.path)].append(address)
        calls = {
            name: actor.serve.remote(addresses)
            for name, addresses in by_author.items()
            if (actor := self._actor(name)) is not None
        }
        found: dict[Address, Fetched] = {}
        for name, call in calls.items():
            try:
                found.update(zip(by_author[name], result_of(call), strict=True))
            except ActorDiedError:
                self.give_up_on([name])
            except RayError:
                continue
        for folder, store in list(self._stores.items()):
            rest = [a for a in wanted if found.get(a) is None and os.path.dirname(a.path) == folder]
            if extents := [address for address in rest if isinstance(address, Extent)]:
                found.update(zip(extents, store.download(extents), strict=True))
        return [found.get(address) for address in wanted]

    def _actor(self, name: str) -> Any:
        if name not in self._actors:
            actor = None
            with contextlib.suppress(ValueError):
                actor = ray.get_actor(name)
            self._actors.setdefault(name, actor)
        return self._actors[name]
