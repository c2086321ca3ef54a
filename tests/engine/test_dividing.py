"""Records are divided evenly, and keep their order."""

import pytest

from dstreams.engine.dividing import Divided, StorePieces
from dstreams.engine.lineage import Stage
from dstreams.rdd import primitives


@pytest.mark.parametrize("count", [1, 3, 7])
@pytest.mark.parametrize("size", [0, 2, 100, 50_000])
def test_each_partition_is_an_equal_stretch(inline, size, count):
    uneven = inline.parallelize(range(2 * size), 5).filter(lambda n: n < size)
    parts = (
        primitives.derive(uneven, Divided(Stage(primitives.frozen(uneven), StorePieces()), count))
        .glom()
        .collect()
    )
    assert [n for part in parts for n in part] == list(range(size))
    assert len(parts) == count
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
