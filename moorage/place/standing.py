"""How a binding stands, in a word and a sentence."""

from moorage.api.binding import DEFAULT_SCHEDULER, FINISHED, Binding

SKIPPED = "Skipped"
UNDECIDED = "Undecided"
SHORT_OF_ROOM = "Room is short: "
"""It begins the last sentence of a `Success` that was given more than fits."""


def outcome_of(binding: Binding, skipped: bool) -> tuple[str, str]:
    """The reason and message of its last decision, or else why it has none."""
    if binding.is_finished:
        return FINISHED, "It has finished, and is never decided again."
    if skipped:
        return SKIPPED, _why_left_alone(binding)
    if (condition := binding.scheduled) is None:
        return UNDECIDED, "No decision is recorded."
    return condition.reason, condition.message


def _why_left_alone(binding: Binding) -> str:
    spec = binding.spec
    if binding.metadata.deletion_timestamp:
        return "It is being deleted."
    if binding.is_attached:
        return "It is attached: Karmada sends it wherever the bindings in spec.requiredBy go."
    if spec.suspension and spec.suspension.scheduling:
        return "spec.suspension.scheduling is set."
    name = spec.scheduler_name or DEFAULT_SCHEDULER
    return f"It is for the scheduler {name}, which is not in MOORAGE_SCHEDULER_NAMES."
