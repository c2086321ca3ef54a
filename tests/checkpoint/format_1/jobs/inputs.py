"""Positions in Kafka or in Redis streams. STORE says which, and ADDRESS where it is.

Batch N reads one message from each of two partitions or streams. Its text is `{"n": N, "part": P}`.
"""

import json
import os

from launch import launch, show

STORE, ADDRESS = os.environ["STORE"], os.environ["ADDRESS"]
SCHEMA = {"n": int, "part": int}


def feed(number):
    messages = [{"n": number, "part": part} for part in range(2)]
    if STORE == "kafka":
        from confluent_kafka import Producer

        producer = Producer({"bootstrap.servers": ADDRESS, "log_level": 0})
        for message in messages:
            producer.produce("positions", json.dumps(message), partition=message["part"])
        assert producer.flush(30) == 0
    else:
        from redis import Redis

        with Redis.from_url(ADDRESS) as client:
            for message in messages:
                client.xadd(f"s{message['part']}", message, id=f"{number}-0")


def define(ssc):
    if STORE == "kafka":
        rows = ssc.kafkaStream(ADDRESS, "positions", fields="value").map(json.loads)
        frames = ssc.kafkaFrameStream(ADDRESS, "positions", "json", SCHEMA, name="frames")
    else:
        entries = ssc.redisStream(ADDRESS, ["s0", "s1"], valueDecoder=int, name="rows")
        rows = entries.map(lambda entry: entry.fields)
        frames = ssc.redisFrameStream(ADDRESS, ["s0", "s1"], SCHEMA, name="frames")
    show("rows", rows)
    show("frames", frames)
    # Its notes name the partitions.
    timed = rows.withWatermark("n", 0)
    show("unique", timed.dropDuplicates())


launch(define, feed)
