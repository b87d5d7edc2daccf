"""From a name on the command line to a stored binding or cluster."""

from difflib import get_close_matches

from moorage.api.errors import InvalidInput
from moorage.api.meta import DEFAULT_NAMESPACE
from moorage.cli.render.terminal import warn
from moorage.schedule.record import Record
from moorage.store.bindings.records import all_keys, read_records
from moorage.store.connection import Store
from moorage.store.members.fleet import FleetCache


def key_of(store: Store, name: str, namespace: str | None) -> str:
    """A bare name is in `namespace`; else it is a `ClusterResourceBinding`, or in `default`."""
    if name.count("/") > 1 or not all(name.split("/")) or not _is_text(name + (namespace or "")):
        raise InvalidInput(f"{name!r} is not a binding's name; write it like shop/web-deployment")
    if "/" in name:
        if namespace and not name.startswith(f"{namespace}/"):
            raise InvalidInput(f"{name} is not in the namespace {namespace}")
        return name
    if not namespace and read_records(store, [name]):
        return name
    return f"{namespace or DEFAULT_NAMESPACE}/{name}"


def find(store: Store, name: str, namespace: str | None) -> Record:
    key = key_of(store, name, namespace)
    if records := read_records(store, [key]):
        return records[0]
    raise InvalidInput(not_stored(store, key))


def key_to_send(store: Store, name: str, namespace: str | None) -> str:
    """One that is not stored only gets a warning, since its event may still be on the way."""
    key = key_of(store, name, namespace)
    if not read_records(store, [key]):
        warn(not_stored(store, key))
    return key


def not_stored(store: Store, key: str) -> str:
    keys = all_keys(store)
    # People name the workload and forget the kind, or leave out the namespace.
    name = key.rpartition("/")[2]
    alike = [other for other in keys if other.rpartition("/")[2].startswith(name)]
    # A chart gives one name to several kinds, so one guess is not enough.
    nearest = " or ".join(get_close_matches(key, alike or keys, n=3, cutoff=0 if alike else 0.8))
    hint = f"did you mean {nearest}?" if nearest else "`moorage get` lists those that are."
    return f"no binding {key} is stored; {hint}"


def stored_or_coming(store: Store, keys: list[str]) -> list[Record]:
    """A binding that is not stored is an error, unless an unread event may yet bring it."""
    with store.reaching():
        unread = store.redis.xlen(store.key("events"))
    records = read_records(store, keys)
    for key in sorted(set(keys) - {record.binding.key for record in records}):
        if not unread:
            raise InvalidInput(not_stored(store, key))
        warn(not_stored(store, key))
    return records


def check_cluster(store: Store, name: str) -> None:
    clusters = FleetCache(store).read().clusters
    if name not in clusters:
        nearest = " or ".join(get_close_matches(name, clusters))
        hint = (
            f"did you mean {nearest}?" if nearest else "`moorage status` lists those that it has."
        )
        raise InvalidInput(f"the fleet has no cluster {name}; {hint}")


def _is_text(argument: str) -> bool:
    """Bytes that are not UTF-8 reach Python as surrogates, which no key can hold."""
    return argument.encode(errors="replace").decode() == argument
