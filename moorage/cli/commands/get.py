"""`moorage get`."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import ResultsMissed
from moorage.cli import options
from moorage.cli.options import Format, Namespace, Output, RedisUrl, open_store
from moorage.cli.render.terminal import Cell, Columns, warn

if TYPE_CHECKING:
    from moorage.api.binding import Binding
    from moorage.client import Client

Name = Annotated[str | None, typer.Argument(metavar="[NS/NAME]", help="One binding.")]
Watch = Annotated[bool, typer.Option("-w", "--watch", help="Go on showing each new result.")]

Change = tuple[str, "Binding"]
"""A watch event's type, and its object."""


def get(
    name: Name = None,
    watch: Watch = False,
    namespace: Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    selector: options.Selector = None,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Show bindings and their decisions.

    Without -n it shows those of every namespace.

    \b
    Examples:
      moorage get -n shop -l app=web
      moorage get shop/web-deployment -o yaml
      moorage get --watch
    """
    from moorage.cli.labels import parse_selector
    from moorage.cli.lookup import find, key_of
    from moorage.cli.render.output import show_bindings
    from moorage.cli.waiting import warn_if_no_worker
    from moorage.client import Client
    from moorage.place.steps.due import is_left_alone
    from moorage.store.rules import rules_of

    labels = parse_selector(selector or "")
    namespace = None if all_namespaces else namespace

    def is_skipped(binding: "Binding") -> bool:
        # One that has a decision shows it, even if it is left alone from now on.
        return binding.scheduled is None and is_left_alone(binding, rules)

    with open_store(redis) as store, Client(redis) as client:
        warn_if_no_worker(store)
        rules = rules_of(store.settings)
        key = None if name is None else key_of(store, name, namespace)

        def is_wanted(binding: "Binding") -> bool:
            in_scope = binding.key == key if key else namespace in (None, binding.namespace)
            return in_scope and labels.matches(binding.metadata.labels)

        if watch:
            _show_changes(_changes(client, is_wanted), is_skipped, output)
        else:
            stored = [find(store, key, namespace).binding] if key else client.bindings()
            found = list(filter(is_wanted, stored))
            show_bindings(found, {b.key for b in found if is_skipped(b)}, output)


def _changes(client: "Client", is_wanted: Callable[["Binding"], bool]) -> Iterator[list[Change]]:
    """The stored bindings, then each result. After a gap it starts over."""
    from moorage.api.events import ResultType

    while True:
        results = client.follow()
        yield [("ADDED", binding) for binding in client.bindings() if is_wanted(binding)]
        try:
            for result in results:
                if is_wanted(result.binding):
                    change = "DELETED" if result.type == ResultType.DELETED else "MODIFIED"
                    yield [(change, result.binding)]
        except ResultsMissed:
            warn("some results were missed, so the bindings are listed again")


def _show_changes(
    batches: Iterator[list[Change]], is_skipped: Callable[["Binding"], bool], output: Format
) -> None:
    from moorage.cli.render.output import binding_data, binding_headers, binding_row, show_data

    columns = Columns()
    rows: list[Sequence[Cell]] = [] if output.is_data else [binding_headers(output)]
    for batch in batches:
        for change, binding in batch:
            if output == Format.YAML:
                print("---")
            if output.is_data:
                show_data({"type": change, "object": binding_data(binding)}, output)
            elif change == "DELETED":
                rows.append([binding.key, "Deleted", *[""] * (len(binding_headers(output)) - 2)])
            else:
                rows.append(binding_row(binding, is_skipped(binding), output))
        columns.show(rows)
        rows = []
