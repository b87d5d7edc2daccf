"""Fleets and jobs drawn from Alibaba's `cluster-trace-gpu-v2023`, which is not in the project."""

import csv
import random
from dataclasses import dataclass
from pathlib import Path

from moorage.api.base import Json
from tests.support.manifests import node

GPU = "nvidia.com/gpu"
MEMBERS = "east", "west"


@dataclass
class Job:
    name: str
    namespace: str
    size: tuple[int, int, int]
    """Millicores, MiB and GPUs."""
    arrives: float
    runs_for: float
    could_fit: bool
    cluster: str = ""
    started: float | None = None
    ended: float | None = None
    refused: float | None = None
    """When its member's scheduler first found no node for it."""

    @property
    def gpus(self) -> int:
        return self.size[2]

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}-pod"


class Slice:
    """GPU nodes, and pods that take whole GPUs, each drawn at random."""

    def __init__(self, folder: Path, seed: int, nodes: int) -> None:
        self._draw = random.Random(seed)
        rows = _rows(folder / "openb_node_list_all_node.csv")
        sizes = [_size(row, "gpu") for row in rows if row["gpu"] != "0"]
        self._nodes = {member: self._draw.sample(sizes, nodes) for member in MEMBERS}
        self.gpus = {member: sum(size[2] for size in own) for member, own in self._nodes.items()}
        rows = _rows(folder / "openb_pod_list_multigpu30.csv")
        self._pods = [_size(row, "num_gpu") for row in rows if row["gpu_milli"] == "1000"]

    def nodes(self, member: str) -> list[Json]:
        return [
            node(f"n{index}", f"{cpu}m", f"{memory}Mi", **{GPU: str(gpus)})
            for index, (cpu, memory, gpus) in enumerate(self._nodes[member])
        ]

    def jobs(self, namespace: str, fleets: float, load: float, seconds: float) -> list[Job]:
        """Jobs that ask for the fleet's GPUs `fleets` times, `load` times as fast as it serves.

        The trace's jobs run for seconds to months. These run for `seconds`, give or take half.
        """
        total, jobs, now = sum(self.gpus.values()), list[Job](), 0.0
        nodes = [size for own in self._nodes.values() for size in own]
        each = sum(size[2] for size in self._pods) / len(self._pods)
        while sum(job.gpus for job in jobs) < fleets * total:
            size, runs_for = self._draw.choice(self._pods), seconds * self._draw.uniform(0.5, 1.5)
            fits = any(all(a <= b for a, b in zip(size, room, strict=True)) for room in nodes)
            jobs.append(Job(f"{namespace}-{len(jobs)}", namespace, size, now, runs_for, fits))
            now += self._draw.expovariate(load * total / (each * seconds))
        return jobs


def _rows(file: Path) -> list[dict[str, str]]:
    with file.open(newline="") as stream:
        return list(csv.DictReader(stream))


def _size(row: dict[str, str], gpus: str) -> tuple[int, int, int]:
    return int(row["cpu_milli"]), int(row["memory_mib"]), int(row[gpus])
