"""Runs e.json on a two-node Ray cluster that loses a worker and then a node. See test_ray.py."""

import json
import socket
import sys
from pathlib import Path

from qitos.bench import run_experiment

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    sys.exit("Ray contacts other hosts, so this runs only in a loopback-only network namespace.")

import ray
from ray.cluster_utils import Cluster

HEAD = {"num_cpus": 1, "object_store_memory": 80 * 2**20}
cluster = Cluster(initialize_head=True, head_node_args={**HEAD, "include_dashboard": False})
try:
    node = cluster.add_node(**HEAD)
    cluster.wait_for_nodes()
    facts = {}

    def kill_the_node_midway(tally):
        if tally.done == 6:
            actors = ray._private.state.actors().values()
            facts["nodes_used"] = len({actor["Address"]["NodeID"] for actor in actors} - {""})
            cluster.remove_node(node, allow_graceful=False)

    executor = {"use": "ray", "address": cluster.address}
    facts["first_retries"] = run_experiment("e.json", "cluster", executor=executor, limit=4).retries
    run_experiment("twins.json", "twins", executor=executor)
    tally = run_experiment("e.json", "cluster", executor=executor, on_progress=kill_the_node_midway)
    Path("facts.json").write_text(json.dumps(facts | vars(tally)))
finally:
    cluster.shutdown()
