"""The RDD class."""

from dstreams.rdd.text_output import TextOutput


class RDD(TextOutput):
    """An immutable dataset in partitions.

    Transformations are lazy. An RDD remembers how it derives from its parents, so a lost
    partition is computed again instead of being kept twice.
    """
