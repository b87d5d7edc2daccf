"""Brings a member's holds in line with the pods that it has just reported."""

from collections.abc import Iterator
from itertools import islice

from moorage.estimate.facts import requested
from moorage.estimate.holds.held_member import Member
from moorage.estimate.holds.moving import displaced_pods, rehouse, troubled, with_part
from moorage.estimate.member.free_room import FreeRoom
from moorage.estimate.member.hold import Hold, Part
from moorage.estimate.pods.admitted import AdmittedPod, identity_of
from moorage.estimate.room.debits import compose, own_use, released
from moorage.estimate.room.patterns import is_alone, pattern_key
from moorage.estimate.rules.table import admit, node_fit


def settle(member: Member, most: int | None = None) -> dict[str, Hold | None]:
    """The holds that should change, `None` for those that are over. Call it after each `apply`.

    The member's facts and holds stay as they are. It only remembers which holds were in order.
    Of those that a change may have affected it looks at no more than `most`.
    """
    if not member.holds:
        return {}
    room = FreeRoom(member.facts, member.totals).with_pools()
    doubtful = sorted(member.totals.stranded.union(islice(member.unsettled, most)))
    for binding in doubtful:
        _shrink(room, binding, member.holds[binding])
    stranded = [binding for binding in doubtful if _mark_stranded(room, binding)]
    moving = sorted({*stranded, *troubled(room)})
    rehouse(room, moving)

    changes = {}
    for binding in sorted({*doubtful, *moving}):
        if (hold := room.hold(binding)) != member.holds[binding]:
            changes[binding] = hold
        elif hold and not _depends_on_pods_staying(room, hold):
            member.unsettled.discard(binding)
    return changes


def note_made(member: Member, binding: str) -> None:
    """A hold that was just made on the member's facts is in order, if its owner has no pods yet."""
    hold = member.holds[binding]
    may_change = hold.watches and any(identity_of(part.shape).attracted_to for part in hold.parts)
    if not (may_change or hold.owner in member.facts.owners()):
        member.unsettled.discard(binding)


def stuck_replicas(member: Member, owner: str, since_before: float) -> int:
    """The owner's pods that the member's scheduler has found unschedulable since before then."""
    return sum(pods for since, pods in member.facts.owner(owner).stuck if since < since_before)


def _shrink(room: FreeRoom, binding: str, hold: Hold) -> None:
    owner = room.facts.owner(hold.owner)
    seen = owner.seen([(part.size, part.target) for part in hold.parts], hold.replacing)
    parts = []
    for part, (bound, existing) in zip(hold.parts, seen, strict=True):
        if part.pods > part.target - bound:
            part = released(part, part.target - bound, _first_to_release(room, hold, part))
        part = part._replace(uncharged=min(part.uncharged, part.target - existing))
        parts.append(part if hold.replacing else _resized(room, part))
    shrunk = compose(room.facts, hold.owner, parts, hold.replacing, hold.stranded)
    if shrunk != hold:
        room.set_hold(binding, shrunk)


def _resized(room: FreeRoom, part: Part) -> Part:
    """The member may now admit the pods with another size. Those that exist keep their requests."""
    pod = admit(room.facts, part.shape)
    if not isinstance(pod, AdmittedPod) or pod.size == part.size or not part.spots:
        return part
    old = requested(part.size) if part.uncharged < part.pods else {}
    larger = {resource: n for resource, n in old.items() if n > pod.size.get(resource, 0)}
    return part._replace(size=pod.size | larger)


def _first_to_release(room: FreeRoom, hold: Hold, part: Part) -> Iterator[tuple[str, int]]:
    """Where its pods have just landed, or in the same spread domain; then what is displaced."""
    facts = room.facts
    pod = facts.admit(part.shape)
    keys = [spread.topology_key for spread in pod.spreads] if isinstance(pod, AdmittedPod) else []
    for account, groups in facts.landed.items():
        known = filter(facts.pods.__contains__, groups)
        if pods := sum(groups[g] for g in known if hold.owner in facts.pods[g].owners):
            yield _nearest_spot(room, part, account, keys), pods
    yield from displaced_pods(room, hold, part).items()


def _nearest_spot(room: FreeRoom, part: Part, account: str, keys: list[str]) -> str:
    columns = room.nodes.columns
    if account not in part.spots and account in columns:
        for codes in (room.nodes.label(key).codes for key in keys):
            for spot in part.spots:
                if spot in columns and codes[columns[spot]] == codes[columns[account]]:
                    return spot
    return account


def _mark_stranded(room: FreeRoom, binding: str) -> bool:
    """Note the nodes that the hold's pods may no longer go to, and say whether there are any."""
    hold = room.hold(binding)
    if hold is None:
        return False
    closed = {
        account for i in range(len(hold.parts)) for account in _closed(room, binding, hold, i)
    }
    if closed != set(hold.stranded):
        marked = compose(room.facts, hold.owner, hold.parts, hold.replacing, closed)
        room.set_hold(binding, marked)
    return bool(closed)


def _closed(room: FreeRoom, binding: str, hold: Hold, index: int) -> list[str]:
    part, columns = hold.parts[index], room.nodes.columns
    pod = admit(room.facts, part.shape)
    if not room.source.knows_nodes or not part.spots or not isinstance(pod, AdmittedPod):
        return []
    eligible = room.nodes.eligible(pod.selection)
    masks = [] if eligible is None else [~eligible]
    if pattern_key(pod) is None or not is_alone(room, pod):
        # Its own held pods, and the pods that they replace, are no obstacle to it.
        scratch = room.fork()
        scratch.set_hold(binding, with_part(room, hold, index, released(part, 0)))
        if hold.replacing:
            scratch.vacate(*own_use(room.facts, hold.owner, [p.size for p in hold.parts]))
        masks += [cap.most == 0 for cap in node_fit(scratch, pod).applied if cap.closes]
    return [a for a in part.spots if a in columns and any(mask[columns[a]] for mask in masks)]


def _depends_on_pods_staying(room: FreeRoom, hold: Hold) -> bool:
    """A pod that goes affects no hold by name, so one with pod affinity is checked every time."""
    pods = (room.facts.admit(part.shape) for part in hold.parts)
    return any(isinstance(pod, AdmittedPod) and pod.attracted_to for pod in pods)
