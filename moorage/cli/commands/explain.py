"""`moorage explain`."""

from typing import Annotated

import typer

from moorage.cli.options import Format, Namespace, Output, RedisUrl, open_store
from moorage.cli.render.terminal import progress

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
    from moorage.place.explain.explanation import explanation_of
    from moorage.place.wave.jobs import Entry
    from moorage.store.bindings.records import seconds_to_retry
    from moorage.store.waves.snapshot import Snapshots

    with open_store(redis) as store:
        warn_if_no_worker(store)
        record = find(store, name, namespace)
        with progress("Reading members") as report:
            snapshot = Snapshots(store).read([record.binding], lambda n: report(f"Reading {n}"))
            explanation = explanation_of(Entry(record.binding, record.workload), snapshot)
        retry_in = seconds_to_retry(store, record.binding.key)
    if output.is_data:
        show_data(explanation_data(explanation, retry_in), output)
    else:
        show_explanation(explanation, retry_in)
