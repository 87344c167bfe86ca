"""One Ray node with one CPU: `python ray_node.py head|second TEMP_DIR GPUS`. Only for a loopback-only namespace."""

import signal
import socket
import sys
from pathlib import Path

from evolab.study.executors.cluster import NO_TPU, loopback_only

ADDRESS = "127.0.0.1:6399"


def serve(name, temp, gpus):
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    place = {"gcs_server_port": 6399, "no_monitor": True} if name == "head" else {"gcs_address": ADDRESS}
    sizes = {"num_cpus": 1, "num_gpus": int(gpus), "object_store_memory": 80 * 2**20, "resources": NO_TPU}
    with loopback_only():
        parameters = RayParams(node_ip_address="127.0.0.1", temp_dir=temp, include_dashboard=False, **place, **sizes)
        node = Node(parameters, head=name == "head")
        Path(temp, name).write_text(node.node_id)
        signal.pause()


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    serve(*sys.argv[1:])
