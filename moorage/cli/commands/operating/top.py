"""`moorage top`."""

from typing import Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import Format, Namespace, Output, RedisUrl, Refresh, open_store

Subject = Annotated[
    str | None, typer.Argument(metavar="[clusters|namespaces]", help="Default: clusters.")
]
ClusterLabels = Annotated[
    str | None,
    typer.Option("-l", "--selector", metavar="LABELS", help="Only clusters with these labels."),
]


def top(
    subject: Subject = None,
    watch: Refresh = False,
    namespace: Namespace = None,
    selector: ClusterLabels = None,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Show each resource's use, by cluster or by namespace.

    The figures are what pods request, not what they consume.

    \b
    Examples:
      moorage top -l region=eu
      moorage top namespaces --watch
      moorage top -n ml
    """
    from moorage.cli.labels import parse_selector
    from moorage.cli.render.live import present
    from moorage.cli.render.top import Top

    subject = subject or ("namespaces" if namespace else "clusters")
    by_cluster = subject in ("cluster", "clusters")
    if not by_cluster and subject not in ("namespace", "namespaces", "ns"):
        raise InvalidInput(f"top shows clusters or namespaces, not {subject!r}")
    if namespace if by_cluster else selector:
        raise InvalidInput("-l selects among clusters, and -n among namespaces")
    labels = parse_selector(selector or "")
    with open_store(redis) as store:
        view = Top(store)
        present(
            lambda: view.clusters(labels) if by_cluster else view.namespaces(namespace),
            output,
            watch,
        )
