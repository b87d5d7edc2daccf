"""How a binding stands, in a word and a sentence."""

from moorage.api.binding import DEFAULT_SCHEDULER, FINISHED, SUSPENDED, Binding

SKIPPED = "Skipped"
UNDECIDED = "Undecided"
SHORT_OF_ROOM = "Room is short: "
"""It begins the last sentence of a `Success` that was given more than fits."""


def is_suspended(binding: Binding) -> bool:
    return any(each.type == SUSPENDED for each in binding.status.conditions)


def outcome_of(binding: Binding, skipped: bool) -> tuple[str, str]:
    """The reason and message of its last decision, or else why it has none."""
    if binding.is_finished:
        return FINISHED, _how_it_ended(binding)
    if skipped:
        return SKIPPED, _why_left_alone(binding)
    if (condition := binding.scheduled) is None:
        return UNDECIDED, "No decision is recorded."
    return condition.reason, condition.message


def _how_it_ended(binding: Binding) -> str:
    end = next(each for each in binding.status.conditions if each.type == FINISHED)
    how = end.reason.lower() if end.reason in ("Succeeded", "Failed") else "finished"
    return f"It has {how}, and is never decided again. {end.message}".rstrip()


def _why_left_alone(binding: Binding) -> str:
    spec = binding.spec
    if binding.metadata.deletion_timestamp:
        return "It is being deleted."
    if binding.is_attached:
        return "It is attached: Karmada sends it wherever the bindings in spec.requiredBy go."
    if spec.suspension and spec.suspension.scheduling:
        return "spec.suspension.scheduling is set."
    name = spec.scheduler_name or DEFAULT_SCHEDULER
    if is_suspended(binding):
        return "Its workload is suspended, so it takes no room until it resumes."
    return f"It is for the scheduler {name}, which is not in MOORAGE_SCHEDULER_NAMES."
