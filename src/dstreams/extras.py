"""Names the extra that installs a missing client library."""

from importlib.util import find_spec


def require(module: str, extra: str, user: str) -> None:
    """Check that `module` is installed, without the cost of importing it."""
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"{user} needs {module}. Install it with: pip install 'dstreams[{extra}]'", name=module
        )
