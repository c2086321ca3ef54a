"""JSON keys that nearly match the schema."""

import pytest
from support.streams import Job

from dstreams.errors import SchemaError


def rows(sc, folder, text):
    (folder / "in.jsonl").write_text(text)
    with Job(sc) as job:
        frames = job.ssc.frameStream(folder, "json", {"user_id": str, "price": float})
        seen = job.watch_frames(frames)
        job.ssc.drain()
    return [row for frame in seen.values() for row in frame.rows()]


@pytest.mark.parametrize("key", ["User_ID", "userId", "user-id"])
def test_a_key_in_another_spelling_is_named(inline, tmp_path, key):
    with pytest.raises(SchemaError, match=f"line 3 of .*'user_id' is spelt '{key}'"):
        rows(inline, tmp_path, f'{{"user_id": "a"}}\n\n{{"{key}": "b", "price": 1}}\n')


def test_a_null_beside_another_spelling_is_a_null(inline, tmp_path):
    text = '{"user_id": null, "USER_ID": "x"}\n{"price": 2}\n'
    assert rows(inline, tmp_path, text) == [(None, None), (None, 2.0)]
