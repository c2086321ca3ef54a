"""Serializers that scripts pass to SparkContext. The engine always uses pickle."""

import marshal
import zlib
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


class NoOpSerializer(Serializer):
    def dumps(self, obj: bytes) -> bytes:
        return obj

    def loads(self, obj: bytes) -> bytes:
        return obj


class CompressedSerializer(Serializer):
    def __init__(self, serializer: Serializer) -> None:
        self.serializer = serializer

    def dumps(self, obj: Any) -> bytes:
        return zlib.compress(self.serializer.dumps(obj), 1)

    def loads(self, obj: bytes) -> Any:
        return self.serializer.loads(zlib.decompress(obj))


class BatchedSerializer(Serializer):
    def __init__(self, serializer: Serializer, batchSize: int = -1, bestSize: int = 0) -> None:
        self.serializer = serializer
