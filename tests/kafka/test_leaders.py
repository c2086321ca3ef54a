"""A new leader, which may lack the end of the log."""

import shutil

import pytest
from support.faults import wait_until

from dstreams.connectors.kafka.fetching import Fetcher
from dstreams.connectors.kafka.ranges import Range
from dstreams.errors import InputError


def test_a_log_that_was_cut_and_has_grown_again_is_told_from_one_that_is_whole(kafka, drained):
    whole, cut = kafka.new_topic(), kafka.new_topic()
    for topic in (whole, cut):
        kafka.send(topic, "abc")
    assert len(drained([whole, cut])) == 6
    kafka.kill()
    shutil.rmtree(kafka.data / f"{cut}-0")
    kafka.start()
    for topic in (whole, cut):
        wait_until(lambda: kafka.has_leader(topic))  # noqa: B023
        kafka.send(topic, "vwxyz")
    with pytest.raises(InputError, match=f"topic {cut}, partition 0, has been cut short"):
        drained([whole, cut])
    assert drained(whole) == list("vwxyz")
    assert drained([whole, cut], skipLost=True) == list("vwxyz")
    # As when a batch that was planned under the old leader is replayed.
    fetcher = Fetcher(kafka.config)
    assert sum(map(len, fetcher.messages(Range(whole, 0, 0, 3, epoch=0), False))) == 3
    with pytest.raises(InputError, match="offset 2 now holds another message"):
        list(fetcher.messages(Range(cut, 0, 0, 3, epoch=0), False))
