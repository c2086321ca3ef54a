"""A Ray cluster in the sandbox. Its nodes have their own processes and their own disks."""

import os
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from support import ray_sandbox

_STORE_BYTES = 300 << 20


class Node:
    """A head shares the caller's disk, as it does that of a driver. No other node does."""

    def __init__(self, cpus, head=None, hidden=()):
        command = [sys.executable, __file__, str(cpus), head.address if head else ""]
        if head:
            private = (ray_sandbox.root() / "local", "/dev/shm", *hidden)
            mounts = "".join(f"mount -t tmpfs none '{folder}' && " for folder in private)
            shell = ["sh", "-c", mounts + '"$@"; exit $?', "sh"]
            command = ["unshare", *ray_sandbox.OWN_PROCESSES, *shell, *command]
        self._process = subprocess.Popen(
            command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._facts = None

    def wait_until_up(self):
        self._facts = self._facts or self._process.stdout.readline().split()
        assert self._facts, "The node did not start"
        return self._facts

    @property
    def address(self):
        return self.wait_until_up()[0]

    @property
    def id(self):
        return self.wait_until_up()[1]

    def processes(self):
        import psutil

        return psutil.Process(self._process.pid).children(recursive=True)

    def path(self, path):
        """How to reach a path of the node's own disk from outside."""
        return Path(f"/proc/{self._process.pid}/root{path}")

    def kill(self):
        """All its processes die at once, and its disk goes with them."""
        self._process.kill()
        self._process.communicate()


class Cluster:
    def __init__(self, head_cpus=0):
        assert ray_sandbox.is_inside(), "Start Ray only in tests/support/ray_sandbox.py"
        self.local = ray_sandbox.root() / "local"
        self.head = Node(head_cpus)
        self.nodes = []
        os.environ["RAY_ADDRESS"] = self.head.address

    def add(self, cpus=1, hidden=()):
        """It starts in the background. `hidden` are more folders that it has its own of."""
        self.nodes.append(Node(cpus, self.head, hidden))
        return self.nodes[-1]

    def kill(self, node):
        self.nodes.remove(node)
        node.kill()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        del os.environ["RAY_ADDRESS"]
        for node in [*self.nodes, self.head]:
            node.kill()


def _serve(cpus, address):
    """Not `ray start`, which will not join a cluster that keeps to loopback."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    announcements = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    parameters = RayParams(
        gcs_address=address or None,
        node_ip_address="127.0.0.1",
        num_cpus=int(cpus),
        resources={"TPU": 0},
        include_dashboard=False,
        object_store_memory=_STORE_BYTES,
        min_worker_port=0,
        max_worker_port=0,
        no_monitor=True,
    )
    node = Node(parameters, head=not address, spawn_reaper=False, ray_init_cluster=not address)
    print(node.gcs_address, node.node_id, file=announcements, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _serve(*sys.argv[1:])
