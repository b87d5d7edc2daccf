"""A whole wave in one process, with no Redis."""

from collections.abc import Iterable, Mapping

from moorage.api.binding import Binding
from moorage.api.workload import Workload
from moorage.estimate.estimator import Estimator
from moorage.estimate.holds.held_member import Member
from moorage.estimate.wave.wave_room import WaveRoom
from moorage.place.decision import Rules
from moorage.place.inputs.fleet import Fleet
from moorage.place.wave.deciding import Groups, Outcome, Wave, serving_order
from moorage.place.wave.jobs import Entry, Job, Questions, prepare


def plan(
    bindings: Iterable[tuple[Binding, Workload | None]],
    fleet: Fleet,
    members: Mapping[str, Member],
    rules: Rules,
    estimator: Estimator,
    now: float,
    each: bool = False,
) -> list[Outcome]:
    """The outcomes, in the order decided. With `each`, every binding is the only one."""
    pairs = sorted(bindings, key=lambda pair: serving_order(pair[0]))
    jobs = [prepare(Entry(binding, workload), fleet, rules) for binding, workload in pairs]
    outcomes: list[Outcome] = []
    for together in [[job] for job in jobs] if each else [jobs]:
        outcomes += start_wave(together, fleet, members, rules, estimator, now).run(together)
    return outcomes


def start_wave(
    jobs: list[Job],
    fleet: Fleet,
    members: Mapping[str, Member],
    rules: Rules,
    estimator: Estimator,
    now: float,
) -> Wave:
    """A wave with every estimate made, ready to run these jobs."""

    def member(name: str) -> Member:
        return members.get(name) or Member(name)

    questions = Questions.of(jobs)
    counts: dict[str, list[int | None]] = {}
    for name, indexes in questions.asked.items():
        counts[name] = [None] * len(questions.demands)
        for index in indexes:
            counts[name][index] = estimator.count(member(name), questions.demands[index])
    ledger = WaveRoom(estimator, member, questions.demands, counts)
    return Wave(fleet, ledger, rules, now, groups_of(job.entry.binding for job in jobs))


def groups_of(bindings: Iterable[Binding]) -> Groups:
    groups: Groups = {}
    for binding in bindings:
        for group in binding.groups.values() if binding.spec.clusters else ():
            groups.setdefault(group, {})[binding.key] = set(binding.targets)
    return groups
