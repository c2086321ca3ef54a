"""Raises an alert when a sensor falls silent, from one Kafka topic to another.

    dstreams run examples/kafka_alerts.py localhost:9092

A message of the topic `readings` has a sensor as its key, and JSON such as {"celsius": 21.5}.
"""

import json
import sys

from dstreams import SparkContext, StateSpec, StreamingContext, sinks

SILENCE = 15


def watch(sensor, reading, state):
    if state.isTimingOut():
        return sensor, json.dumps({"alert": "silent", "last": state.get()})
    state.update(reading["celsius"])
    return None


def setup(brokers="localhost:9092"):
    ssc = StreamingContext(SparkContext(), 1)
    readings = ssc.kafkaStream(
        brokers, "readings", fields=["key", "value"], valueDecoder=json.loads
    )
    alerts = readings.mapWithState(StateSpec.function(watch).timeout(SILENCE), name="sensors")
    alerts.saveTo(sinks.Kafka(brokers, "alerts"))
    return ssc


if __name__ == "__main__":
    ssc = StreamingContext.getOrCreate("checkpoint", lambda: setup(*sys.argv[1:]))
    ssc.start()
    ssc.awaitTermination()
