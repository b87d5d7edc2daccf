"""Why a binding stands as it does, cluster by cluster."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from moorage.api.base import to_timestamp
from moorage.api.binding import Binding
from moorage.api.policies.placement import Placement
from moorage.api.quantity import PODS, Amounts
from moorage.estimate.estimator import Estimate, Request
from moorage.estimate.facts import add_to, requested
from moorage.estimate.holds.held_member import Member
from moorage.estimate.limit import Limit
from moorage.estimate.pods.shape import Demand
from moorage.estimate.pods.size import pod_requests
from moorage.place.decision import Situation
from moorage.place.inputs.demand import is_divided, owner_of
from moorage.place.inputs.fleet import Fleet
from moorage.place.inputs.options import BOUNDS, KEEP_ROOM, PARTIAL, PREFER, STRICT, Options
from moorage.place.inputs.placement import group_word, is_by_cluster, strategy_of
from moorage.place.inputs.screen import Rejection
from moorage.place.inputs.variants import variants_of
from moorage.place.standing import outcome_of
from moorage.place.steps.ask import ask_of, runs_pods
from moorage.place.steps.decide import rejections, terms
from moorage.place.steps.due import has_failed
from moorage.place.steps.record import record_suspension
from moorage.schedule.attempt import Attempt, in_their_domains, mover_of, prepare
from moorage.schedule.explain.ahead import rehearse
from moorage.schedule.explain.waiting import changes_for, describe, notes_on
from moorage.schedule.not_running import readiness_of
from moorage.schedule.outcome import Outcome
from moorage.schedule.record import Record
from moorage.schedule.snapshot import Snapshot


@dataclass(frozen=True, slots=True)
class Held:
    """What other bindings hold in a member."""

    bindings: int
    pods: int
    resources: Amounts


@dataclass(frozen=True, slots=True)
class ClusterRow:
    name: str
    rejection: Rejection | None
    estimate: Estimate | None
    """The room if its own hold is left out. `None` if it runs no pods."""
    stale: bool
    held: Held
    given: int | None
    """Its replicas there, 0 where it goes whole, `None` if this is not a target."""
    ready: int | None = None
    """How many of those are ready, by its status. Failing that, its pods that have a node."""


@dataclass(frozen=True, slots=True)
class Explanation:
    binding: Binding
    reason: str
    message: str
    request: str = ""
    """What it asks for, as a sentence."""
    clusters: list[ClusterRow] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    expected_start: float | None = None


def explanation_of(
    record: Record, snapshot: Snapshot, failed: Iterable[Outcome] = ()
) -> Explanation:
    """The snapshot's members carry every hold, the binding's own too.

    `failed` are the outcomes of a plan that keep room.
    """
    binding = record.binding
    held_in = [
        name for name in snapshot.fleet.clusters if binding.key in snapshot.member(name).holds
    ]
    attempt = prepare(record.but(held_in=held_in), snapshot)
    if attempt.is_suspended:
        binding = record_suspension(binding, snapshot.now)
    reason, message = outcome_of(binding, attempt.skipped)
    if (options := attempt.options) is None:
        return Explanation(binding, reason, message, notes=[attempt.fault] if attempt.fault else [])

    attempt = _everywhere(attempt, snapshot)
    rejected = _rejected(binding, snapshot)
    rows = [_row(attempt, name, rejected.get(name), snapshot) for name in snapshot.fleet.clusters]
    estimates = {row.name: row.estimate for row in rows if row.estimate}
    notes = [note for name in estimates if name not in rejected for note in estimates[name].notes]
    notes += attempt.notes(name for name in estimates if name not in rejected)
    notes += _absent_clusters(binding, snapshot.fleet)
    notes += _on_its_move(attempt, options, snapshot.fleet)
    notes += _on_its_run(record)
    changes, start = list[str](), None
    if attempt.due or attempt.movable:
        tried = rehearse(attempt, snapshot, failed)
        notes += notes_on(tried, snapshot)
        changes = changes_for(tried, snapshot) if has_failed(binding) else []
        start = tried.expected_start
    if binding.scheduled and binding.spec.placement and not has_failed(binding):
        notes += _beyond_room(attempt, estimates, snapshot)
    request = _request(binding, attempt.demand, options, snapshot.fleet)
    notes = list(dict.fromkeys(notes))
    return Explanation(binding, reason, message, request, rows, changes, notes, start)


def _on_its_run(record: Record) -> Iterator[str]:
    for name, labels in record.domains.items():
        domain = ", ".join(f"{key}={value}" for key, value in labels.items())
        yield f"Its pods were given {domain} in {name}."
    if record.backfilled and record.ends_at:
        end = to_timestamp(record.ends_at)
        yield f"It was backfilled, and from {end} it gives way to those that it passed."


def _everywhere(attempt: Attempt, snapshot: Snapshot) -> Attempt:
    """The attempt with every cluster as a candidate, so that the rejected ones are counted too."""
    record, names = attempt.record, list(snapshot.fleet.clusters)
    overridden = variants_of(
        record.binding, record.workload, names, snapshot.fleet, snapshot.member
    )
    if attempt.demand:
        overridden = in_their_domains(overridden, attempt.demand, record.domains)
    return replace(attempt, clusters=names, overridden=overridden)


def _rejected(binding: Binding, snapshot: Snapshot) -> dict[str, Rejection]:
    """Under the term that succeeded. After a failure, the clusters that every term rejects."""
    situation = Situation({}, groups=snapshot.groups)
    rejected = rejections(binding, snapshot.fleet, situation)
    for term in terms(binding, snapshot.fleet) if has_failed(binding) else ():
        also = rejections(binding, snapshot.fleet, situation, term)
        rejected = {
            name: also[name] if why.filter == "Affinity" else why
            for name, why in rejected.items()
            if name in also
        }
    return rejected


def _on_its_move(attempt: Attempt, options: Options, fleet: Fleet) -> list[str]:
    binding = attempt.binding
    if (overlap := binding.overlap) is None:
        return []
    began = f"It has been moving since {overlap.since} ({overlap.why})."
    leaving = ", ".join(overlap.leaving(binding.targets))
    if not runs_pods(binding, options):
        return [f"{began} It stays in {leaving} while workloads of its policy run there."]
    mover = mover_of(attempt.record, attempt.demand, options, fleet)
    awaited = ", ".join(mover.awaited(binding, overlap.old)) or "its new clusters"
    undo = " Undoing the cause calls the move off." * overlap.can_be_undone
    return [f"{began} Its replicas in {leaving} run until those in {awaited} are ready.{undo}"]


def _absent_clusters(binding: Binding, fleet: Fleet) -> list[str]:
    """A misspelt name matches nothing, and has no row that could show it."""
    placement = binding.spec.placement or Placement()
    overflow = (tier for term in placement.cluster_affinities for tier in term.overflow_affinities)
    affinities = [placement.cluster_affinity, *placement.cluster_affinities, *overflow]
    named = {name for affinity in affinities if affinity for name in affinity.cluster_names}
    absent = ", ".join(sorted(named - fleet.clusters.keys()))
    return [f"Its placement names {absent}, which the fleet does not have."] if absent else []


def _row(
    attempt: Attempt, name: str, rejection: Rejection | None, snapshot: Snapshot
) -> ClusterRow:
    binding, member = attempt.binding, snapshot.member(name)
    own = member.holds.get(binding.key)
    if own:
        member.set_hold(binding.key, None)
    request = Request(attempt.demand_in(name)) if attempt.demand else None
    estimate = snapshot.estimator.estimate(member, request) if request else None
    if estimate and name in snapshot.fleet.not_ready:
        estimate = Estimate(0, Limit("NotReady", name, "the cluster is not ready"))
    held = _held(member)
    if own:
        member.set_hold(binding.key, own)
    given = binding.targets.get(name)
    ready = _ready(attempt, member, snapshot.fleet) if given is not None and request else None
    return ClusterRow(name, rejection, estimate, member.stale, held, given, ready)


def _ready(attempt: Attempt, member: Member, fleet: Fleet) -> int | None:
    if found := readiness_of(attempt.binding, fleet).get(member.name):
        return found.ready
    if not member.room.source.knows_nodes:
        return None
    return sum(bound for _, bound, _ in member.facts.owner(owner_of(attempt.binding)).sizes)


def _held(member: Member) -> Held:
    resources: Amounts = {}
    for hold in member.holds.values():
        for part in hold.parts:
            add_to(resources, requested(part.size), part.pods)
    return Held(len(member.holds), resources.pop(PODS, 0), resources)


def _beyond_room(
    attempt: Attempt, estimates: Mapping[str, Estimate], snapshot: Snapshot
) -> list[str]:
    """A strategy that ignores room succeeds all the same, and its pods then do not start."""
    binding = attempt.binding
    if (
        attempt.options is None
        or not is_divided(binding)
        or ask_of(binding, attempt.options).minds_room
    ):
        return []
    over = []
    for name in estimates.keys() & binding.targets.keys():
        running = snapshot.member(name).facts.owner(owner_of(binding)).sizes
        if binding.targets[name] > estimates[name].count + sum(bound for _, bound, _ in running):
            over.append(name)
    if not over:
        return []
    return [
        f"{', '.join(sorted(over))} got more than fits, since this strategy ignores room. "
        f"Replicas that do not run there already may never start; {STRICT} prevents that."
    ]


def _request(binding: Binding, demand: Demand | None, options: Options, fleet: Fleet) -> str:
    if demand and demand.is_set:
        pods = (f"{n} x ({describe(pod_requests(s.spec))})" for s, n in demand.parts)
        what = f"one set of {' and '.join(pods)}"
    elif demand and is_divided(binding):
        size = describe(pod_requests(demand.parts[0][0].spec))
        strategy = strategy_of(binding.spec.placement).value
        what = f"{binding.spec.replicas} x ({size}), by the strategy {strategy}"
    else:
        what = "no replicas" if is_divided(binding) else "a copy in each selected cluster"
    tried = [term for term in terms(binding, fleet) if term]
    spreads = binding.spec.placement.spread_constraints if binding.spec.placement else []
    chosen: dict[str, object] = {
        STRICT: options.strict,
        PARTIAL: options.partial,
        BOUNDS: options.bounds,
    }
    chosen |= {f"{PREFER}: {options.prefer}": options.prefer, KEEP_ROOM: options.keep_room}
    clauses = {
        "spread by": ["cluster" if is_by_cluster(c) else group_word(c) for c in spreads],
        "under the affinity": tried if has_failed(binding) else tried[:1],
        "with": [annotation for annotation, value in chosen.items() if value],
    }
    details = "".join(f", {lead} {' and '.join(names)}" for lead, names in clauses.items() if names)
    return f"It asks for {what}{details}."
