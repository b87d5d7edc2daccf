"""How long a failed binding waits before its next timed retry."""

from tenacity import RetryCallState, Retrying, wait_random_exponential

QUICK = wait_random_exponential(multiplier=2, min=1, max=10)
"""For a `SchedulerError`, whose cause may pass by itself."""
SLOW = wait_random_exponential(multiplier=2, min=1, max=300)
"""For lack of room, where freed room wakes it anyway."""
RARE = wait_random_exponential(multiplier=30, min=30, max=300)
"""For a binding that has ended the scheduler, which holds up all others for some seconds."""

_STEPS = 10
"""The attempt from which no curve grows."""

_RETRYING = Retrying()


def delay(curve: wait_random_exponential, attempt: int) -> float:
    state = RetryCallState(_RETRYING, None, (), {})
    state.attempt_number = min(attempt, _STEPS)
    return curve(state)
