"""Which members there are, for callers that must not load NumPy."""

from moorage.store.connection import Store


def reported_members(store: Store) -> set[str]:
    """The undeleted members whose nodes are stored, whether or not a worker has seen them yet."""
    with store.reaching():
        names = store.redis.sunion(store.key("members"), store.key("reported"))
        return {name.decode() for name in names - store.redis.smembers(store.key("removed"))}
