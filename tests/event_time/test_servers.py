"""Watermarks over the partitions of Kafka and the streams of Redis, on real servers."""

import pytest
from event_time.helpers import counts, filled
from restart.lives import life


class KafkaPartitions:
    def __init__(self, request):
        self.kafka = request.getfixturevalue("kafka")
        self.topic = self.kafka.new_topic(3)

    def send(self, partition, times):
        self.kafka.send(self.topic, map(str, times), partition=partition)

    def stream(self, ssc):
        return ssc.kafkaStream(self.kafka.address, self.topic, fields="value").withWatermark(int, 0)


class RedisStreams:
    def __init__(self, request):
        self.redis, self.server = map(request.getfixturevalue, ["redis", "redis_server"])

    def send(self, partition, times):
        with self.redis.pipeline() as pipeline:
            for time in times:
                pipeline.xadd(f"s{partition}", {"t": time})
            pipeline.execute()

    def stream(self, ssc):
        entries = ssc.redisStream(self.server.url, ["s0", "s1", "s2"])
        return entries.withWatermark(lambda entry: int(entry.fields["t"]), 0)


@pytest.fixture(params=[KafkaPartitions, RedisStreams])
def partitions(request):
    return request.param(request)


def run(partitions, checkpoint, start, seconds, rate, size=10):
    with life(checkpoint, start, settings={"spark.streaming.receiver.maxRate": str(rate)}) as job:
        stream = partitions.stream(job.ssc)
        seen = job.watch(counts(stream, size))
        job.run(seconds)
    assert stream.lateCount() == 0
    return filled(seen)


def test_empty_partitions_do_not_hold_windows_open(partitions):
    partitions.send(1, [1, 2, 100])
    assert run(partitions, None, 0, 1, rate=0) == {1: [(0, 2)]}


def test_a_lagging_partition_does_also_after_a_restart(partitions, tmp_path):
    partitions.send(0, [100])
    partitions.send(1, [1, 2, 3, 4, 5])
    assert run(partitions, tmp_path, 0, 2, rate=1) == {}
    assert list(run(partitions, tmp_path, 2, 6, rate=1).values()) == [[(0, 5)]]


def test_a_backlog_is_read_in_step(partitions):
    for partition, start in enumerate([2000, 0, 1000]):
        partitions.send(partition, range(start, start + 1000))
    closed = run(partitions, None, 0, 17, rate=200, size=100)
    windows = [window for batch in closed.values() for window in batch]
    assert windows == [(start, 100) for start in range(0, 2900, 100)]
    assert max(map(len, closed.values())) <= 6
