"""`moorage explain`."""

from typing import TYPE_CHECKING, Annotated

import typer

from moorage.cli.options import Format, Namespace, Output, RedisUrl, open_store
from moorage.cli.render.terminal import progress

if TYPE_CHECKING:
    from moorage.api.binding import Binding
    from moorage.place.explain.explanation import World
    from moorage.store.connection import Store

Name = Annotated[str, typer.Argument(metavar="NS/NAME", help="The binding.")]


def explain(
    name: Name, namespace: Namespace = None, output: Output = Format.TABLE, redis: RedisUrl = None
) -> None:
    """Say why a binding stands as it does, and what would change that.

    It shows the last decision beside each cluster's room as it is now.

    \b
    Example:
      moorage explain shop/web-deployment
    """
    from moorage.cli.lookup import find
    from moorage.cli.render.explanation import explanation_data, show_explanation
    from moorage.cli.render.output import show_data
    from moorage.cli.waiting import warn_if_no_worker
    from moorage.place.explain.explanation import explain as explain_binding
    from moorage.store.bindings.records import seconds_to_retry

    with open_store(redis) as store:
        warn_if_no_worker(store)
        record = find(store, name, namespace)
        explanation = explain_binding(
            record.binding, record.workload, _world(store, record.binding)
        )
        retry_in = seconds_to_retry(store, record.binding.key)
    if output.is_data:
        show_data(explanation_data(explanation, retry_in), output)
    else:
        show_explanation(explanation, retry_in)


def _world(store: "Store", binding: "Binding") -> "World":
    from moorage.estimate.estimator import Estimator
    from moorage.place.explain.explanation import World
    from moorage.store.bindings.records import read_group
    from moorage.store.members.cache import MemberCache
    from moorage.store.members.fleet import FleetCache
    from moorage.store.rules import rules_of

    _, fleet = FleetCache(store).read()
    cache, copies = MemberCache(store), {}
    with progress("Reading members") as report:
        for name in fleet.clusters:
            report(f"Reading the member {name}")
            copies[name] = cache.read(name)
    return World(
        fleet,
        {name: copy.member for name, copy in copies.items()},
        rules_of(store.settings),
        Estimator(store.settings.disabled_plugins),
        groups={group: read_group(store, group)[1] for group in binding.groups.values()},
        stale={name for name, copy in copies.items() if copy.stale},
    )
