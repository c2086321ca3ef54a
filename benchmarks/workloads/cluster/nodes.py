"""Runs a command beside a Ray cluster. With `apart`, each worker has its own node and disk."""

import os
import subprocess
import sys

from support.ray_nodes import Cluster

from benchmarks.jobs.protocol import WORKERS

layout, *command = sys.argv[1:]
own_nodes = WORKERS if layout == "apart" else 0
with Cluster(WORKERS - own_nodes) as cluster:
    for _ in range(own_nodes):
        cluster.add().wait_until_up()
    status = subprocess.call(command, env=os.environ | {"TMPDIR": str(cluster.local)})
sys.exit(status)
