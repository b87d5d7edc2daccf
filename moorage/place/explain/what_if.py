"""Going on from a plan: explaining its outcomes, and losing clusters."""

from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace

from moorage.place.explain.explanation import Explanation, World, explain
from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.deciding import Outcome
from moorage.place.wave.plan import groups_of, plan


def explained(outcomes: Sequence[Outcome], world: World) -> Iterator[Explanation]:
    """Each outcome against the room that those before it had left. Their holds stay on."""
    world = replace(world, groups=groups_of(outcome.binding for outcome in outcomes))
    for outcome in outcomes:
        _hold(outcome, world)
        yield explain(outcome.binding, outcome.job.entry.workload, world)


def without(world: World, lost: Set[str]) -> World:
    kept = (cluster for name, cluster in world.fleet.clusters.items() if name not in lost)
    return replace(world, fleet=Fleet(kept))


def decided_again(outcomes: Sequence[Outcome], world: World, now: float) -> list[Outcome]:
    """What becomes of the outcomes in another world. Their holds stay on."""
    for outcome in outcomes:
        _hold(outcome, world)
    standing = [(outcome.binding, outcome.job.entry.workload) for outcome in outcomes]
    return plan(standing, world.fleet, world.members, world.rules, world.estimator, now)


def release(outcomes: Iterable[Outcome], world: World) -> None:
    """Take the outcomes' holds off the members again."""
    for outcome in outcomes:
        for name in outcome.holds:
            world.members[name].set_hold(outcome.binding.key, None)


def _hold(outcome: Outcome, world: World) -> None:
    for name, hold in outcome.holds.items():
        world.members[name].set_hold(outcome.binding.key, hold)
