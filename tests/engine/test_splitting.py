"""Dividing files among partitions."""

from hypothesis import given, settings
from hypothesis import strategies as st

from dstreams.storage.lines import Span, last_line_end
from dstreams.storage.splitting import divide

lines = st.lists(st.integers(0, 40).map(lambda length: b"x" * length + b"\n"), max_size=40)


def write(folder, files):
    spans = []
    for number, (skipped, content) in enumerate(files):
        path = folder / str(number)
        path.write_bytes(b"".join(skipped + content))
        spans.append(Span(str(path), len(b"".join(skipped)), path.stat().st_size))
    return spans


def read(span):
    with open(span.path, "rb") as file:
        return file.read()[span.start : span.end]


@settings(max_examples=200)
@given(st.lists(st.tuples(lines, lines), max_size=4), st.integers(1, 9))
def test_parts_hold_every_line_whole_and_in_order(tmp_path, files, count):
    spans = write(tmp_path, files)
    parts = divide(spans, count, last_line_end)
    pieces = [read(span) for part in parts for span in part]
    assert len(parts) == count
    assert b"".join(pieces) == b"".join(map(read, spans))
    assert all(piece.endswith(b"\n") for piece in pieces)
    share = sum(map(len, pieces)) / count
    assert max(sum(len(read(span)) for span in part) for part in parts) <= 1.1 * share + 2 * 41


@given(st.lists(st.integers(0, 1000), max_size=10), st.integers(1, 5))
def test_files_that_cannot_be_cut_stay_whole(sizes, count):
    spans = [Span(str(number), 0, size) for number, size in enumerate(sizes)]
    parts = divide(spans, count, lambda path, start, end: start)
    assert [span for part in parts for span in part] == [span for span in spans if span.end]


def test_files_of_nearly_one_size_are_not_cut():
    spans = [Span(str(size), 0, size) for size in (1010, 990, 1005, 995)]
    assert divide(spans, 4, lambda path, start, end: end) == [[span] for span in spans]
