"""`moorage explain`."""

from moorage.cli.options import BindingName, Format, Namespace, Output, RedisUrl, open_store
from moorage.cli.render.terminal import progress


def explain(
    name: BindingName,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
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
    from moorage.cli.waiting import warn_if_idle
    from moorage.schedule.explain.explanation import explanation_of
    from moorage.store.operating.waiting import position_of, seconds_to_retry
    from moorage.store.snapshot import Snapshots

    with open_store(redis) as store:
        warn_if_idle(store)
        record = find(store, name, namespace)
        with progress("Reading members") as report:
            snapshot = Snapshots(store).read(
                [record.binding], lambda name: report(f"Reading {name}")
            )
            explanation = explanation_of(record, snapshot)
        retry_in, position = seconds_to_retry(store, record), position_of(store, record)
    if output.is_data:
        show_data(explanation_data(explanation, retry_in) | {"position": position}, output)
    else:
        if position:
            explanation.notes.insert(0, f"It is number {position:,} in the queue.")
        show_explanation(explanation, retry_in)
