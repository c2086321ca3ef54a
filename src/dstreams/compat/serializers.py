"""Serializers that scripts pass to SparkContext. The engine always uses pickle."""

import marshal
from typing import Any

from dstreams.storage import pickles


class Serializer:
    def dumps(self, obj: Any) -> bytes:
        return pickles.dumps(obj)

    def loads(self, obj: bytes) -> Any:
        return pickles.loads(obj)


class PickleSerializer(Serializer):
    pass


class CloudPickleSerializer(Serializer):
    pass


class MarshalSerializer(Serializer):
    def dumps(self, obj: Any) -> bytes:
        return marshal.dumps(obj)

    def loads(self, obj: bytes) -> Any:
        return marshal.loads(obj)


class BatchedSerializer(Serializer):
    def __init__(self, serializer: Serializer, batchSize: int = -1, bestSize: int = 0) -> None:
        self.serializer = serializer
