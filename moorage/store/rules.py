"""The settings and kinds that bear on decisions. The scheduler's are stored, and count for all."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import orjson

from moorage.api.base import Json
from moorage.api.kinds.kind import Kind
from moorage.api.kinds.table import added_kinds, replace_added_kinds
from moorage.config.settings import Settings
from moorage.place.decision import Rules
from moorage.store.connection import Store

_SETTINGS = (
    *("scheduler_names", "strict", "partial", "empty_workload_propagation", "disabled_plugins"),
    *("fair_share", "moves_per_minute", "hold_seconds", "reserve_seconds", "stale_seconds"),
)


def rules_of(settings: Settings) -> Rules:
    return Rules(
        scheduler_names=settings.scheduler_names,
        strict=settings.strict,
        partial=settings.partial,
        keep_empty_targets=settings.empty_workload_propagation,
        fair_share=settings.fair_share,
        moves_per_minute=settings.moves_per_minute,
        reserve_seconds=settings.reserve_seconds,
        hold_seconds=settings.hold_seconds,
    )


def own_rules(settings: Settings) -> Json:
    """As the scheduler stores them, by the setting's name."""
    values = {name: getattr(settings, name) for name in _SETTINGS}
    values = {name: sorted(v) if isinstance(v, frozenset) else v for name, v in values.items()}
    return values | {"kinds": [kind.to_dict() for kind in added_kinds()]}


def stored_rules(store: Store) -> Json:
    """Empty until a scheduler has run."""
    stored: Json = orjson.loads(store.run("rules") or "{}")
    return stored


def differences(own: Json, stored: Json) -> list[str]:
    """The variables that differ."""
    return [f"MOORAGE_{name.upper()}" for name, value in stored.items() if own.get(name) != value]


def use_kinds(entries: Sequence[Json]) -> None:
    """From now on these are the process's added kinds."""
    if entries != [kind.to_dict() for kind in added_kinds()]:
        replace_added_kinds(list(map(Kind.parse, entries)))


def adopt_rules(store: Store) -> Settings:
    """Give the store the scheduler's settings, and the table its kinds over any others."""
    stored = stored_rules(store)
    kinds = [Kind.parse(entry) for entry in stored.pop("kinds", ())]
    stored = {name: frozenset(v) if isinstance(v, list) else v for name, v in stored.items()}
    store.settings = store.settings.model_copy(update=stored)
    if any(kind not in added_kinds() for kind in kinds):
        replace_added_kinds([*added_kinds(), *kinds])
    return store.settings


@contextmanager
def the_schedulers_rules(store: Store) -> Iterator[None]:
    own_settings, own_kinds = store.settings, added_kinds()
    adopt_rules(store)
    try:
        yield
    finally:
        store.settings = own_settings
        replace_added_kinds(own_kinds)
