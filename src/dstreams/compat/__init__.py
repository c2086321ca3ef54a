"""The `pyspark` names. They are importable only in programs that ask for them."""

import os
import sys

_FOLDER = os.path.join(os.path.dirname(__file__), "path")


def install() -> None:
    """Make `import pyspark` give dstreams, here and in the workers, which copy `sys.path`."""
    for name in ("pyspark", "findspark"):
        file = getattr(sys.modules.get(name), "__file__", None) or _FOLDER
        if not file.startswith(_FOLDER):
            raise RuntimeError(
                f"{name} is already imported, from {file}. Call dstreams.compat.install() before "
                "that import. In a notebook, restart the kernel first."
            )
    sys.path[:] = [_FOLDER, *(entry for entry in sys.path if entry != _FOLDER)]
