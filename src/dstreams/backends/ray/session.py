"""Joins the cluster that Ray's conventions name, or starts one that keeps to this machine."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import ray
from ray._private import ray_constants, services
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled

from dstreams.backends.processes import available_cores
from dstreams.errors import ClusterError


@contextlib.contextmanager
def connected(scratch: str) -> Iterator[dict[str, str]]:
    """Yield variables for the workers. A local Ray may die with the thread that starts it."""
    if os.environ.get("RAY_ADDRESS", "").startswith("ray://"):
        raise ClusterError(
            "RAY_ADDRESS names Ray Client, and the driver must run on a node of the cluster. "
            "Start the script with: ray job submit"
        )
    if ray.is_initialized():
        yield {}
        return
    try:
        address = services.get_ray_address_from_environment(None, None)  # type: ignore[arg-type]
        if address in (None, "local"):
            _start_privately(scratch)
            yield {"HOME": os.path.expanduser("~")}
        else:
            _attach(address)
            yield {}
    finally:
        ray.shutdown(wait_for_processes=True)


def _attach(address: str) -> None:
    try:
        ray.init(address, logging_level=logging.ERROR)
    except ConnectionError as error:
        raise ClusterError(
            f"Cannot join the Ray cluster at {address}: {error}. Set RAY_ADDRESS to its head "
            "node, or to `local` for a cluster of this machine alone."
        ) from None


def _start_privately(scratch: str) -> None:
    """Left alone, Ray would listen on every interface and ask cloud metadata addresses."""
    home = tempfile.mkdtemp(prefix="ray-home-", dir=scratch)
    # Without this file, the head asks which cloud it is in, even with usage statistics off.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    variables = {
        "HOME": home,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "off",
        # Despite its name, on any system: listen on loopback, and look up no route.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        # With another HOME, Python would not find the packages of `pip install --user`.
        "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE") or os.path.expanduser("~/.local"),
    }
    # Where Ray keeps it by itself, since a process loads one token for all its clusters.
    ensure_token_if_auth_enabled()
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & os.environ.keys():
        Path(home, ".ray").symlink_to(Path.home() / ".ray")
    # Ray has no other way to give its processes variables, and has read the last one at import.
    with (
        mock.patch.dict(os.environ, variables),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
        ray.init(
            "local",
            num_cpus=available_cores(),
            include_dashboard=False,
            # Ray would ask a metadata address about any that it found.
            resources={"TPU": 0},
            logging_level=logging.ERROR,
        )
