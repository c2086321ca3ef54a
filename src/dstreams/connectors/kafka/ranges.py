"""Ranges of offsets, and the RDD that knows its own."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

from dstreams.errors import InputError
from dstreams.rdd.rdd import RDD
from dstreams.settings import Settings

_log = logging.getLogger("dstreams")


class Range(NamedTuple):
    """What one batch reads of one partition. A plan has one for every partition, in order."""

    topic: str
    partition: int
    start: int
    end: int
    # Tells a topic from an earlier one of the same name.
    topic_id: str = ""
    # The leader's epoch when these offsets were seen to exist, or -1 if that is not known. A
    # message among them that a later leader wrote has taken the place of another.
    epoch: int = -1


@dataclass
class OffsetRange:
    """The offsets of one partition from `fromOffset` up to, and not including, `untilOffset`."""

    topic: str
    partition: int
    fromOffset: int
    untilOffset: int

    def __str__(self) -> str:
        return (
            f"OffsetRange(topic: {self.topic}, partition: {self.partition}, "
            f"range: [{self.fromOffset} -> {self.untilOffset}]"
        )


class KafkaRDD(RDD):
    ranges: list[Range] | None = None

    def offsetRanges(self) -> list[OffsetRange]:
        """What each partition of this RDD reads, in their order."""
        if self.ranges is None:
            raise AttributeError(
                "Only an RDD that comes straight from Kafka has offsetRanges. "
                "Call it in a transform or foreachRDD before any other operator."
            )
        return [OffsetRange(*one[:4]) for one in self.ranges]


def report_loss(what: str, may_skip: bool) -> None:
    if not may_skip:
        raise InputError(
            f"{what} To go on from the earliest record that is left, give the stream "
            f"skipLost=True, or restart with --conf {Settings.kafka_skips_lost.name}=true."
        )
    _log.warning("%s Reading goes on from the earliest record that is left.", what)


def describe_gap(topic: str, partition: int, start: int, earliest: int) -> str:
    return (
        f"Offsets {start} to {earliest - 1} of topic {topic}, partition {partition}, "
        "were deleted before they were read."
    )


def describe_replacement(topic: str, partition: int, offset: int) -> str:
    return (
        f"The log of topic {topic}, partition {partition}, has been cut short and has grown again, "
        f"as after an unclean leader election: offset {offset} now holds another message."
    )


def describe_truncation(topic: str, partition: int, wanted: int, end: int) -> str:
    return (
        f"Topic {topic}, partition {partition}, ends at offset {end}, and was to be read at "
        f"{wanted}. Its log has been cut short, or that offset is wrong."
    )
