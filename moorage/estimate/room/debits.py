"""Works out a hold's debits from its pods."""

from collections.abc import Iterable, Mapping, Sequence

from moorage.api.quantity import Amounts
from moorage.estimate.facts import Debits, add_to, merge, requested
from moorage.estimate.member.hold import Hold, Part
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods.admitted import AdmittedPod
from moorage.estimate.rules.table import admit, charges, rules_for, still_to_take


def compose(
    facts: ParsedFacts,
    owner: str,
    parts: list[Part],
    replacing: bool = False,
    stranded: Iterable[str] = (),
) -> Hold | None:
    """The hold for these pods, or `None` if they need nothing."""
    debits: Debits = {}
    marks: list[str] = []
    watches: list[str] = []
    once: Debits = {}
    for part in parts:
        merge(debits, part.debits())
        if part.spots and isinstance(pod := admit(facts, part.shape), AdmittedPod):
            marks += pod.marks
            watches += pod.watches
            for rule in rules_for(pod, "takes"):
                merge(debits, rule.takes(facts, pod, part))
            if part.uncharged:
                # When replacing, all that the owner is charged now is credited below.
                pods = part.target if replacing else part.uncharged
                merge(debits, charges_of(facts, pod, pods))
                once = still_to_take(facts, pod) if owner else {}
    merge(debits, once)
    if replacing:
        _, credits = own_use(facts, owner, [part.size for part in parts])
        merge(debits, credits, -1)
        debits = positive(debits)
    if not debits:
        return None
    still = sorted(a for a in stranded if any(a in p.spots for p in parts)) if stranded else []
    return Hold(owner, debits, parts, _once(marks), _once(watches), replacing, tuple(still))


def charges_of(facts: ParsedFacts, pod: AdmittedPod, pods: int) -> Debits:
    """Pods that a quota refuses never exist, and so take nothing from it."""
    charged = charges(facts, [(pod, pods)])
    return charged if isinstance(charged, dict) else {}


def own_use(
    facts: ParsedFacts, owner: str, kept_sizes: Sequence[Amounts] = ()
) -> tuple[list[str], Debits]:
    """The owner's groups of running pods, other than those sizes, and what their going frees."""
    running, kept = facts.pods, list(map(requested, kept_sizes))
    groups = [group for group in running.owned_by(owner) if running[group].size not in kept]
    return groups, positive({**freed_by(facts, groups), **facts.owner(owner).charged})


def freed_by(facts: ParsedFacts, groups: Iterable[str]) -> Debits:
    """What the nodes gain when these groups of running pods go."""
    running, freed = facts.pods, Debits()
    for group in groups:
        size = running[group].size | running[group].claimed
        for account, pods in running.spots(group).items():
            add_to(freed.setdefault(account, {}), size, pods)
    for account, amounts in freed.items():
        # An overcommitted node must first get back to zero.
        add_to(amounts, {r: n for r, n in facts.free(account).items() if n < 0})
    return positive(freed)


def released(part: Part, kept: int, first: Iterable[tuple[str, int]] = ()) -> Part:
    """The part with at most `kept` pods. `first` names the accounts to let go of first."""
    excess = part.pods - max(kept, 0)
    if excess <= 0:
        return part
    spots = dict(part.spots)
    for account, pods in (*first, *reversed(part.spots.items())):
        gone = min(pods, excess, spots.get(account, 0))
        add_to(spots, {account: -gone})
        excess -= gone
    return part._replace(spots=spots, uncharged=min(part.uncharged, max(kept, 0)))


def with_more(part: Part, spots: Mapping[str, int]) -> Part:
    merged = dict(part.spots)
    add_to(merged, spots)
    return part._replace(spots=merged)


def positive(debits: Mapping[str, Amounts]) -> Debits:
    kept = {a: {r: n for r, n in amounts.items() if n > 0} for a, amounts in debits.items()}
    return {account: amounts for account, amounts in kept.items() if amounts}


def _once(words: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words)) if words else ()
