"""The methods of SparkContext that make RDDs.

Like RDD, the class is a chain of subclasses by topic. It ends in `dstreams.rdd.context`.
"""

import builtins
import operator
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from dstreams.engine.cluster import PresentFiles
from dstreams.engine.lineage import Node
from dstreams.engine.recipes import Given
from dstreams.engine.task import Operator
from dstreams.rdd import file_inputs, inputs, primitives
from dstreams.rdd.pickle_files import read_pickles
from dstreams.rdd.primitives import checked_count
from dstreams.rdd.rdd import RDD
from dstreams.rdd.runtime import Runtime
from dstreams.sites import calling_site
from dstreams.storage.paths import split_patterns
from dstreams.storage.urls import is_url

if TYPE_CHECKING:
    from dstreams.rdd.context import SparkContext

Path = str | os.PathLike[str]


class ContextInputs:
    """A path is a file, folder, pattern or fsspec URL, or several with commas between them."""

    runtime: Runtime

    @property
    def defaultParallelism(self) -> int:
        return self.runtime.parallelism

    @property
    def defaultMinPartitions(self) -> int:
        return min(self.defaultParallelism, 2)

    def parallelize(self, c: Iterable[Any], numSlices: int | None = None) -> RDD:
        """An RDD of a copy of the records."""
        count = self.defaultParallelism if numSlices is None else checked_count(int(numSlices))
        readers = inputs.slices(c, count, self.runtime.driver.packer)
        return self.read_partitions(lambda: readers)

    def range(
        self, start: int, end: int | None = None, step: int = 1, numSlices: int | None = None
    ) -> RDD:
        bounds = (0, start) if end is None else (start, end)
        return self.parallelize(builtins.range(*bounds, step), numSlices)

    def emptyRDD(self) -> RDD:
        """An RDD with no partitions."""
        return self.read_partitions(list)

    def union(self, rdds: Sequence[RDD]) -> RDD:
        return primitives.union(rdds[0], rdds[1:]) if rdds else self.emptyRDD()

    def textFile(
        self, name: Path, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD:
        """The lines of files."""
        return self._files(file_inputs.text_partitions, name, minPartitions, use_unicode)

    def wholeTextFiles(
        self, path: Path, minPartitions: int | None = None, use_unicode: bool = True
    ) -> RDD:
        """Pairs of each file's URL and its text."""
        read = partial(file_inputs.read_whole_text, decode=use_unicode)
        return self._files(file_inputs.whole_file_partitions, path, minPartitions, read)

    def binaryFiles(self, path: Path, minPartitions: int | None = None) -> RDD:
        """Pairs of each file's URL and its bytes."""
        read = file_inputs.read_whole_bytes
        return self._files(file_inputs.whole_file_partitions, path, minPartitions, read)

    def binaryRecords(self, path: Path, recordLength: int) -> RDD:
        """The bytes of files, cut into records of one length."""
        if operator.index(recordLength) < 1:
            raise ValueError(f"recordLength must be 1 or more, not {recordLength}.")
        return self._files(file_inputs.record_partitions, path, None, recordLength)

    def pickleFile(self, name: Path, minPartitions: int | None = None) -> RDD:
        """The records that `saveAsPickleFile` wrote. A file is not split between partitions."""
        return self._files(file_inputs.whole_file_partitions, name, minPartitions, read_pickles)

    def _files(
        self, partitions: Callable[..., list[Operator]], path: Path, least: int | None, how: Any
    ) -> RDD:
        least = checked_count(least) if least else self.defaultParallelism
        patterns = split_patterns(path)

        def readers() -> list[Operator]:
            if self.runtime.cluster and (local := [p for p in patterns if not is_url(p)]):
                self.runtime.check_nodes(PresentFiles(local))
            return partitions(patterns, least, how)

        return self.read_partitions(readers)

    def read_partitions(
        self, list_readers: Callable[[], Sequence[Operator]], files: Sequence[str] = ()
    ) -> RDD:
        recipe = file_inputs.GivenFiles(list_readers, files) if files else Given(list_readers)
        return RDD(cast("SparkContext", self), Node(recipe, calling_site()))
