"""Taking events off the stream, and what each does to the store."""

from moorage.store.bindings.intake.taking import take_in, unpark

__all__ = ["take_in", "unpark"]
