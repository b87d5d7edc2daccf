"""The errors that Moorage raises on purpose."""


class MoorageError(Exception):
    """The base of every error that Moorage raises on purpose."""


class InvalidInput(MoorageError, ValueError):
    """Input that is wrong or ambiguous. The message names the object and the field."""


class Unavailable(MoorageError):
    """A service cannot be reached, or cannot take the request now."""


class BacklogFull(Unavailable):
    """Too many events are waiting for a worker, so nothing was published."""


class ResultsMissed(MoorageError):
    """Results were trimmed, or Redis was emptied, before a follower read them."""
