"""`moorage queue`."""

from typing import Annotated

import typer

from moorage.cli import options
from moorage.cli.options import Format, Namespace, Output, RedisUrl, Refresh, Selector, open_store

Limit = Annotated[
    int, typer.Option("--limit", metavar="N", min=0, help="Show the first N, or with 0 all.")
]


def queue(
    watch: Refresh = False,
    namespace: Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    selector: Selector = None,
    limit: Limit = 500,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """List what waits, in the order in which it would be served.

    Positions are in the whole queue, whatever is selected. A binding that fits may pass one that
    does not.

    \b
    Examples:
      moorage queue --watch
      moorage queue -n ml -l team=vision -o wide
    """
    from moorage.cli.labels import parse_selector
    from moorage.cli.render.live import present
    from moorage.cli.render.queue import queue_page
    from moorage.cli.waiting import warn_if_idle

    labels = parse_selector(selector) if selector else None
    namespace = None if all_namespaces else namespace
    with open_store(redis) as store:
        warn_if_idle(store)
        present(lambda: queue_page(store, namespace, labels, limit, output), output, watch)
