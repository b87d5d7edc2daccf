"""`moorage history`."""

from moorage.cli.options import BindingName, Format, Namespace, Output, RedisUrl, open_store


def history(
    name: BindingName,
    namespace: Namespace = None,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Show the last decisions that changed a binding, and their causes.

    \b
    Example:
      moorage history shop/web-deployment
    """
    from moorage.api.base import to_timestamp
    from moorage.cli.lookup import find
    from moorage.cli.render.live import Page
    from moorage.cli.render.output import describe_targets, outcome_cell, targets_data
    from moorage.schedule.history import changes_in

    with open_store(redis) as store:
        changes = changes_in(find(store, name, namespace).history)
    items = [
        {
            "time": to_timestamp(time),
            "reason": reason,
            "clusters": targets_data(targets),
            "cause": why,
        }
        for time, reason, targets, why, _ in changes
    ]
    rows = [
        (to_timestamp(time), outcome_cell(reason), describe_targets(targets), why)
        for time, reason, targets, why, _ in changes
    ]
    remark = "" if changes else "Moorage has recorded no decision for it."
    Page({"items": items}, ["TIME", "OUTCOME", "CLUSTERS", "CAUSE"], rows, below=remark).show(
        output
    )
