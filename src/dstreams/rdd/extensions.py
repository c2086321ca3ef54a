"""What higher layers add to RDD. Importing `dstreams` registers it."""

from collections.abc import Callable
from typing import Any

# `RDD.toDF`, given the RDD, the schema and the sample ratio.
to_dataframe: Callable[[Any, Any, float | None], Any]
