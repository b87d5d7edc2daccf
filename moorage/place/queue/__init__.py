"""The queue's policy: who is served first, who keeps room, and when a binding is tried again."""
