"""Asks each machine of a Ray cluster what it has. Only `Cluster` runs it, with the switches set."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import fcpfl_app

_FREEING_SECONDS = 30  # Ray takes a while to free what a stopped run held


def _look(paths: list[str], device: str) -> dict[str, Any]:
    try:
        from fcpfl_app import __version__
        from fcpfl_app.speech import memory
    except ImportError:
        return {"version": "missing"}
    return {
        "version": __version__,
        "unseen": [path for path in paths if not Path(path).exists()],
        "memory": memory.host_bytes(),
        "cards": memory.cards(device),
    }


def _is_idle() -> bool:
    """Flower starts workers for the whole cluster, and would wait for ever for a busy part."""
    deadline = time.monotonic() + _FREEING_SECONDS
    while time.monotonic() < deadline:
        free, whole = ray.available_resources(), ray.cluster_resources()  # type: ignore[no-untyped-call]
        if all(free.get(kind, 0) >= whole.get(kind, 0) for kind in ("CPU", "GPU")):
            return True
        time.sleep(1)
    return False


def survey(paths: list[str], device: str) -> dict[str, Any]:
    imports = {"PYTHONPATH": os.pathsep.join(sys.path)}  # as Flower gives its workers
    ray.init(runtime_env={"env_vars": imports}, log_to_driver=False)
    everyone = ray.nodes()  # type: ignore[no-untyped-call]
    nodes = [node for node in everyone if node["Alive"] and node["Resources"].get("CPU")]
    if not nodes:
        return {"refusal": "none of its machines offers a core. Start a worker."}
    if not _is_idle():
        return {"refusal": "another job is using it. Wait for that, since a run takes all of it."}
    asked = [
        ray.remote(_look)
        .options(
            num_cpus=0,
            num_gpus=node["Resources"].get("GPU", 0),
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
        )
        .remote(paths, device)
        for node in nodes
    ]
    members = {}
    for number, (node, said) in enumerate(zip(nodes, ray.get(asked), strict=True), 1):
        name = f"{number} ({node['NodeManagerAddress']})"
        if said["version"] != fcpfl_app.__version__:
            return {
                "refusal": f"fcpfl is {said['version']} on its machine {name}. Install "
                f"{fcpfl_app.__version__} there."
            }
        members[name] = said | {"cores": int(node["Resources"]["CPU"])}
    return {"members": members}


if __name__ == "__main__":
    print(json.dumps(survey(**json.load(sys.stdin))))
