"""Where the files given to `SparkContext.addFile` are."""

import os
from typing import ClassVar

ROOT_VARIABLE = "DSTREAMS_FILES"


class SparkFiles:
    # The SparkContext sets this on the driver, and the variable in the workers.
    _root: ClassVar[str | None] = os.environ.get(ROOT_VARIABLE)

    @classmethod
    def get(cls, filename: str) -> str:
        return os.path.join(cls.getRootDirectory(), filename)

    @classmethod
    def getRootDirectory(cls) -> str:
        if SparkFiles._root is None:
            raise RuntimeError("SparkFiles needs a running SparkContext. Create one first.")
        return SparkFiles._root
