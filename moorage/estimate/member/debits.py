"""Works out a hold's debits from its pods."""

from collections.abc import Iterable, Mapping, Sequence

from moorage.api.quantity import Amounts
from moorage.estimate.facts import add_to
from moorage.estimate.member.hold import Hold, Part
from moorage.estimate.member.parsed_facts import ParsedFacts
from moorage.estimate.pods.admitted import AdmittedPod


def compose(
    inventory: ParsedFacts,
    owner: str,
    parts: list[Part],
    replacing: bool = False,
    stranded: Iterable[str] = (),
) -> Hold | None:
    """The hold for these pods, or `None` if they need nothing."""
    debits: dict[str, Amounts] = {}
    marks: list[str] = []
    watches: list[str] = []
    for part in parts:
        _merge(debits, part.debits())
        if part.spots and isinstance(pod := inventory.admit(part.shape), AdmittedPod):
            marks += pod.marks
            watches += pod.watches
            if part.uncharged and inventory.quotas:
                # When replacing, all that the owner is charged now is credited below.
                pods = part.target if replacing else part.uncharged
                _merge(debits, quota_charges(inventory, pod, pods))
    if replacing:
        _, credits = own_use(inventory, owner, [part.size for part in parts])
        _merge(debits, credits, -1)
        debits = positive(debits)
    if not debits:
        return None
    still = sorted(a for a in stranded if any(a in p.spots for p in parts)) if stranded else []
    return Hold(owner, debits, parts, _once(marks), _once(watches), replacing, tuple(still))


def quota_charges(inventory: ParsedFacts, pod: AdmittedPod, pods: int) -> dict[str, Amounts]:
    return {
        account: {key: value * pods for key, value in each.items()}
        for account, quota in inventory.quotas.get(pod.traits.namespace, {}).items()
        if (each := quota.terms.charge(pod))
    }


def own_use(
    inventory: ParsedFacts, owner: str, kept_sizes: Sequence[Amounts] = ()
) -> tuple[list[str], dict[str, Amounts]]:
    """The owner's groups of running pods, other than those sizes, and what their going frees."""
    census = inventory.census
    groups = [
        group
        for group in census.mentioning([owner])
        if owner in census[group].owners and census[group].size not in kept_sizes
    ]
    freed: dict[str, Amounts] = {}
    for group in groups:
        for account, pods in census.spots(group).items():
            add_to(freed.setdefault(account, {}), census[group].size, pods)
    for account, amounts in freed.items():
        # An overcommitted node must first get back to zero.
        add_to(amounts, {r: n for r, n in inventory.node_free(account).items() if n < 0})
    return groups, positive({**freed, **inventory.owner(owner).charged})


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


def positive(debits: Mapping[str, Amounts]) -> dict[str, Amounts]:
    kept = {a: {r: n for r, n in amounts.items() if n > 0} for a, amounts in debits.items()}
    return {account: amounts for account, amounts in kept.items() if amounts}


def _merge(debits: dict[str, Amounts], more: Mapping[str, Amounts], sign: int = 1) -> None:
    if not debits and sign == 1:
        debits.update(more)
        return
    for account, amounts in more.items():
        add_to(debits.setdefault(account, {}), amounts, sign)


def _once(words: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(words)) if words else ()
