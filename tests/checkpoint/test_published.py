import pytest

from dstreams.checkpoint.manifest import Manifest, Plan, decode, encode


@pytest.mark.parametrize(
    ("time", "published", "expected"),
    [
        (3000, 2000, True),
        (3000, 1000, False),
        (2000, 1000, False),
        (3000, None, True),
        (2000, None, False),
    ],
)
def test_the_mark_decides_and_without_one_a_later_plan_does(time, published, expected):
    plan = decode(encode(Plan(time, {}, published=published)), Plan, "plan")
    assert plan.proves_published(Manifest(0, 2000, [])) is expected
