"""Where the files given to `SparkContext.addFile` are."""

import os

ROOT_VARIABLE = "DSTREAMS_FILES"
# The SparkContext sets this on the driver, and the variable in the workers.
root = os.environ.get(ROOT_VARIABLE)


class SparkFiles:
    @classmethod
    def get(cls, filename: str) -> str:
        return os.path.join(cls.getRootDirectory(), filename)

    @classmethod
    def getRootDirectory(cls) -> str:
        if root is None:
            raise RuntimeError("SparkFiles needs a running SparkContext. Create one first.")
        return root
