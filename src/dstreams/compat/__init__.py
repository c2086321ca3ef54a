"""The `pyspark` names. They are importable only in programs that ask for them."""

import os
import sys

_FOLDER = os.path.join(os.path.dirname(__file__), "path")


def install() -> None:
    """Make `import pyspark` give dstreams, here and in the workers, which copy `sys.path`."""
    if _FOLDER not in sys.path:
        sys.path.insert(0, _FOLDER)
