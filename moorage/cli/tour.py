"""The story that `moorage demo` tells. Each decision is the workers', and is checked."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import typer
from rich.padding import Padding

from moorage.api.binding import Binding, Reason
from moorage.api.cluster import Cordon
from moorage.cli import draining
from moorage.cli.exits import Status
from moorage.cli.options import Format
from moorage.cli.reading.manifests import read_manifests
from moorage.cli.reading.members import read_members
from moorage.cli.reading.work import work_in
from moorage.cli.render.bars import LEGEND
from moorage.cli.render.output import describe_targets, outcome_cell
from moorage.cli.render.overview import Observer
from moorage.cli.render.terminal import Styled, complain, console, show, show_table, to_text
from moorage.client import Client
from moorage.store.connection import Store
from moorage.store.members.reports import Reporter
from moorage.store.rules import rules_of

SAMPLE = Path(__file__).parent.parent / "sample"
_PATIENCE_SECONDS = 60


class _Scene(NamedTuple):
    caption: str
    key: str
    reason: Reason
    targets: Mapping[str, int] = {}


_GPU_JOB = _Scene(
    "A job of 6 GPUs goes to the member that has them.",
    "ml/pretrain-job",
    Reason.SUCCESS,
    {"oregon": 6},
)
_SCENES = [
    _GPU_JOB,
    _Scene(
        "frankfurt's nodes have the most room, but its quota sends replicas elsewhere.",
        "shop/web-deployment",
        Reason.SUCCESS,
        {"frankfurt": 2, "oregon": 8, "singapore": 8},
    ),
    _Scene(
        "A Flink job goes whole to the one member with room for all its components.",
        "data/clicks-flink",
        Reason.SUCCESS,
        {"frankfurt": 0},
    ),
    _Scene("No member is in the right region.", "shop/billing-deployment", Reason.NO_CLUSTER_FIT),
    _Scene("A job of 4 GPUs finds only 2 left, and waits.", "ml/tune-job", Reason.UNSCHEDULABLE),
]
_WOKEN = _Scene(
    f"{_GPU_JOB.key} is deleted, and the freed room wakes the waiting job.",
    "ml/tune-job",
    Reason.SUCCESS,
    {"oregon": 4},
)
_DRAINED = _Scene(
    "singapore is drained, and its replicas move into room that is held for them.",
    "shop/web-deployment",
    Reason.SUCCESS,
    {"frankfurt": 4, "oregon": 14},
)


class Tour:
    def __init__(self, store: Store) -> None:
        self._store = store

    def run(self) -> None:
        with Client(str(self._store.address)) as client:
            decided = self._publish(client)
            for scene in _SCENES:
                _tell(scene, decided[scene.key])
            results = client.follow(timeout=_PATIENCE_SECONDS)
            client.delete(_GPU_JOB.key)
            retries = (result.binding for result in results if result.binding.key == _WOKEN.key)
            _tell(_WOKEN, next((b for b in retries if b.targets), decided[_WOKEN.key]))
        moves = draining.run(self._store, "singapore", Cordon.DRAINING, _PATIENCE_SECONDS)
        _tell(_DRAINED, moves[0].binding)
        show()
        page = Observer(self._store, Format.TABLE).look()
        show_table(page.headers, page.rows)
        show(LEGEND)

    def _publish(self, client: Client) -> dict[str, Binding]:
        manifests = read_manifests([SAMPLE / "manifests"])
        clusters = client.publish_all(manifests.clusters.values())
        for name, facts in read_members(SAMPLE / "members").items():
            Reporter(self._store, name).replace(facts)
        receipts = client.publish_all(work_in(manifests, rules_of(self._store.settings)))
        show(f"Sent {len(receipts)} workloads through Redis, for {len(clusters)} member clusters.")
        return {r.binding.key: r.binding for r in client.wait_all(receipts, _PATIENCE_SECONDS)}


def _tell(scene: _Scene, binding: Binding) -> None:
    assert binding.scheduled is not None
    reason, message = binding.scheduled.reason, binding.scheduled.message
    outcome = outcome_cell(reason)
    show()
    show(Styled(scene.caption, "bold"))
    if binding.targets:
        show(
            f"  {binding.key:25}", outcome, "  ", Styled(describe_targets(binding.targets), "cyan")
        )
    else:
        show(f"  {binding.key:25}", outcome)
        _explain(message)
    if (reason, binding.targets) != (scene.reason, scene.targets):
        expected = f"{scene.reason} {describe_targets(scene.targets)}"
        complain(f"the demo expected {binding.key} to end as {expected}")
        raise typer.Exit(Status.NOT_PLACED)


def _explain(message: str) -> None:
    if sys.stdout.isatty():
        console().print(Padding(to_text(Styled(message, "dim")), (0, 2), expand=False))
    else:
        show("  ", message)
