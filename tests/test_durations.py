import pytest
from support.streams import outputs

from dstreams import windows
from dstreams.durations import milliseconds


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("10 minutes", 600_000),
        (" 1 Hour  30min ", 5_400_000),
        ("1h30m", 5_400_000),
        ("0.25 s", 250),
        ("250ms", 250),
        ("2 weeks 1 day", 1_296_000_000),
        ("-1 h 30 min", -5_400_000),
    ],
)
def test_text_gives_a_duration(text, expected):
    assert milliseconds(text, "It", least=-(10**9)) == expected


@pytest.mark.parametrize("text", ["", "10", "minutes", "1 month", "1,5 s", "1 h -5 s", "1e3 s"])
def test_other_text_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match=r"The delay is .* such as '10 minutes'"):
        milliseconds(text, "The delay")


def test_windows_take_text(inline):
    by_text = outputs(inline, [[1], [2], [3]], lambda s: s.window("2 seconds", "1 second"))
    assert by_text == {1: [1], 2: [1, 2], 3: [2, 3]}
    assert windows.sliding("1 hour", "5 min") == windows.sliding(3600, 300)
