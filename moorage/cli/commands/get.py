"""`moorage get`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput, ResultsMissed
from moorage.cli import options
from moorage.cli.options import Format, Namespace, Output, RedisUrl, open_store
from moorage.cli.render.terminal import Cell, Columns, warn

if TYPE_CHECKING:
    from moorage.api.binding import Binding
    from moorage.client import Client

Name = Annotated[str | None, typer.Argument(metavar="[NS/NAME]", help="One binding.")]
Watch = Annotated[bool, typer.Option("-w", "--watch", help="Go on showing each new result.")]
Outcomes = Annotated[
    list[str] | None,
    typer.Option("--outcome", metavar="NAME", help="Only those with this outcome. Repeatable."),
]
Cluster = Annotated[
    str | None, typer.Option("--cluster", metavar="NAME", help="Only those on this cluster.")
]

Change = tuple[str, "Binding"]
"""A watch event's type, and its object."""


def get(
    name: Name = None,
    watch: Watch = False,
    namespace: Namespace = None,
    all_namespaces: options.AllNamespaces = False,
    selector: options.Selector = None,
    outcome: Outcomes = None,
    cluster: Cluster = None,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Show bindings and their decisions.

    Without -n it shows those of every namespace.

    \b
    Examples:
      moorage get -n shop -l app=web
      moorage get --outcome Unschedulable --cluster edge-1
      moorage get shop/web-deployment -o yaml
      moorage get --watch
    """
    from moorage.cli.labels import parse_selector
    from moorage.cli.lookup import find, key_of
    from moorage.cli.render.output import show_bindings
    from moorage.cli.waiting import warn_if_idle
    from moorage.client import Client
    from moorage.place.standing import outcome_of
    from moorage.place.steps.due import is_left_alone
    from moorage.store.operating.listing import likely_records
    from moorage.store.rules import rules_of

    labels, outcomes = parse_selector(selector or ""), _outcomes(outcome or [])
    namespace = None if all_namespaces else namespace

    with open_store(redis) as store, Client(redis) as client:
        warn_if_idle(store)
        rules = rules_of(store.settings)
        key = None if name is None else key_of(store, name, namespace)

        def is_skipped(binding: "Binding") -> bool:
            # One that has a decision shows it, even if it is left alone from now on.
            return binding.scheduled is None and is_left_alone(binding, rules)

        def is_wanted(binding: "Binding") -> bool:
            return (
                (binding.key == key if key else namespace in (None, binding.namespace))
                and labels.matches(binding.metadata.labels)
                and (not cluster or cluster in binding.targets)
                and (not outcomes or outcome_of(binding, is_skipped(binding))[0] in outcomes)
            )

        def stored() -> Iterator["Binding"]:
            return (r.binding for r in likely_records(store, namespace, cluster, outcomes))

        if watch:
            _show_changes(_changes(client, stored, is_wanted), is_skipped, output)
        else:
            found = [find(store, key, namespace).binding] if key else stored()
            wanted = list(filter(is_wanted, found))
            show_bindings(wanted, {b.key for b in wanted if is_skipped(b)}, output)


def _outcomes(names: Iterable[str]) -> set[str]:
    from moorage.api.binding import FINISHED, Reason
    from moorage.place.standing import SKIPPED, UNDECIDED

    known = {name.lower(): name for name in (*map(str, Reason), FINISHED, SKIPPED, UNDECIDED)}
    try:
        return {known[word.strip().lower()] for name in names for word in name.split(",")}
    except KeyError as error:
        raise InvalidInput(f"--outcome: {error} is none of {', '.join(known.values())}") from None


def _changes(
    client: "Client",
    stored: Callable[[], Iterable["Binding"]],
    is_wanted: Callable[["Binding"], bool],
) -> Iterator[list[Change]]:
    """The stored bindings, then each result. After a gap it starts over."""
    from moorage.api.events import ResultType

    while True:
        results = client.follow()
        listed = list(filter(is_wanted, stored()))
        yield [("ADDED", binding) for binding in listed]
        # The result by which a binding stops being wanted is shown too.
        shown = {binding.key for binding in listed}
        try:
            for result in results:
                binding, deleted = result.binding, result.type == ResultType.DELETED
                if (wanted := is_wanted(binding)) or binding.key in shown:
                    yield [("DELETED" if deleted else "MODIFIED", binding)]
                (shown.add if wanted and not deleted else shown.discard)(binding.key)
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
