"""Moves that Moorage makes of its own accord: a drain, a failback, a job that cannot start."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from moorage.api.base import to_timestamp
from moorage.api.binding import Binding, EvictionTask, Reason
from moorage.api.cluster import Cordon
from moorage.place.decision import Cause, Decision, Situation
from moorage.place.inputs.demand import is_job
from moorage.place.inputs.fleet import Fleet, Screens
from moorage.place.inputs.options import FAILBACK, LEAVE_VOLUMES, Options
from moorage.place.inputs.placement import is_one_cluster
from moorage.place.steps.ask import runs_pods
from moorage.place.steps.decide import decide_under, terms


@dataclass(frozen=True, slots=True)
class Move:
    """A decision that moves the binding now, or else what such a decision waits for."""

    decision: Decision | None = None
    why: str = ""
    """Why the binding moves, in a few words, or else a sentence on why it stays."""
    room_in: tuple[str, ...] = ()
    at: float | None = None
    able_since: Mapping[str, float] = field(default_factory=dict)
    """The earlier affinity terms that could take it, each with since when."""
    over_budget: bool = False
    delayed: bool = False
    """It waits only for the limit on moves."""
    cause: Cause = Cause.DUE


NO_MOVE = Move()
STUCK = "its pods cannot start"
# An answer that was lost frees no room, so nothing else would wake the binding.
_ASK_AGAIN_SECONDS = 10


def may_move(binding: Binding, fleet: Fleet, options: Options) -> bool:
    return is_drained(binding, fleet) or may_fail_back(binding, fleet, options)


def is_drained(binding: Binding, fleet: Fleet) -> bool:
    return bool(fleet.cordons and _draining(binding, fleet))


def may_fail_back(binding: Binding, fleet: Fleet, options: Options) -> bool:
    return options.failback is not None and bool(_earlier(binding, fleet))


def weigh_move(
    binding: Binding,
    fleet: Fleet,
    situation: Situation,
    options: Options,
    able_since: Mapping[str, float],
    now: float,
    has_volumes: bool = False,
) -> Move:
    """Replicas move all at once, and only into room, whatever the strategy."""
    stays_with_data = has_volumes and not options.leaves_volumes
    options = replace(options, moving=True, partial=False)
    if situation.stuck and is_one_cluster(binding.spec.placement) and not stays_with_data:
        decision = _away_from(list(situation.stuck), binding, fleet, situation, options)
        if decision.reason is Reason.SUCCESS:
            return Move(decision, STUCK, cause=Cause.STUCK)
    if draining := _draining(binding, fleet):
        if is_job(binding):
            return Move(None, f"It is a job, so it finishes in {', '.join(draining)}.")
        forced = [name for name in draining if fleet.cordons[name] == Cordon.DRAINING_ALL]
        if stays_with_data and not forced:
            return _with_its_data(draining, "`moorage drain --leave-volumes`")
        names = forced if stays_with_data else draining
        return _drain(binding, fleet, situation, options, names, now)
    if options.failback is None or not _earlier(binding, fleet):
        return NO_MOVE
    if stays_with_data:
        return _with_its_data(list(binding.targets), f'{LEAVE_VOLUMES}: "true"')
    able, room_in, again = {}, set[str](), None
    for term, screen in _earlier(binding, fleet).items():
        decision = decide_under({term: screen}, binding, situation, options)
        if decision.reason is not Reason.SUCCESS:
            room_in.update(decision.wanted)
            again = again or _ask_again(decision, now)
        elif now >= (since := able_since.get(term or "", now)) + options.failback:
            return Move(decision, f"failback to {term}", cause=Cause.FAILBACK)
        else:
            able[term or ""] = since
    if not able:
        why = f"Under {FAILBACK} it returns once an earlier affinity term can take it."
        return Move(None, why, tuple(sorted(room_in)), again)
    first = min(able, key=able.__getitem__)
    at = able[first] + options.failback
    why = f"Under {FAILBACK} it returns to {first} at {to_timestamp(at)}, if that still takes it."
    return Move(None, why, tuple(sorted(room_in)), at, able)


def _drain(
    binding: Binding,
    fleet: Fleet,
    situation: Situation,
    options: Options,
    names: list[str],
    now: float,
) -> Move:
    listed = ", ".join(names)
    if not runs_pods(binding, options):
        if not (names := [name for name in names if fleet.cordons[name] == Cordon.EMPTIED]):
            return Move(None, f"It leaves {listed} after the workloads have.")
        listed = ", ".join(names)
    decision = _away_from(names, binding, fleet, situation, options)
    if decision.reason is Reason.SUCCESS:
        return Move(decision, f"drain of {listed}", cause=Cause.DRAIN)
    why = f"It stays in {listed} until it has somewhere to go: {decision.message}"
    return Move(None, why, decision.wanted, _ask_again(decision, now))


def _with_its_data(names: list[str], remedy: str) -> Move:
    why = f"It stays in {', '.join(names)}, since its volumes would not follow it."
    return Move(None, f"{why} {remedy} moves it all the same.")


def _ask_again(failure: Decision, now: float) -> float | None:
    return now + _ASK_AGAIN_SECONDS if failure.silent else None


def _away_from(
    names: list[str], binding: Binding, fleet: Fleet, situation: Situation, options: Options
) -> Decision:
    """As after an eviction from these targets, under any of its affinity terms."""
    spec, tasks = binding.spec, [EvictionTask(from_cluster=name) for name in names]
    evicted = {
        "clusters": [target for target in spec.clusters if target.name not in names],
        "graceful_eviction_tasks": [*spec.graceful_eviction_tasks, *tasks],
    }
    screens = {**terms(binding, fleet), **_earlier(binding, fleet)}
    binding = binding.model_copy(update={"spec": spec.model_copy(update=evicted)})
    return decide_under(screens, binding, situation, options)


def _draining(binding: Binding, fleet: Fleet) -> list[str]:
    return [name for name in binding.targets if fleet.is_draining(name)]


def _earlier(binding: Binding, fleet: Fleet) -> Screens:
    """The affinity terms ahead of those that a decision tries."""
    tried = terms(binding, fleet)
    return {term: screen for term, screen in fleet.screens(binding).items() if term not in tried}
