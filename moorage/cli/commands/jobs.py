"""`moorage submit` and `moorage finish`."""

from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.commands.apply import Timeout, Wait
from moorage.cli.options import Format, Namespace, Output, RedisUrl, RequiredFiles, open_store
from moorage.cli.render.terminal import counted, note, warn

if TYPE_CHECKING:
    from moorage.api.events import Event
    from moorage.cli.reading.manifests import Manifests
    from moorage.store.connection import Store

Priority = Annotated[
    int | None,
    typer.Option("--priority", metavar="N", help="Higher goes first. Default: its priority class."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Show what would be decided now, and publish nothing.")
]
Failed = Annotated[
    bool | None, typer.Option("--failed/--succeeded", help="How they ended, if you know.")
]
Message = Annotated[str, typer.Option("--message", metavar="TEXT", help="Why they ended.")]
Names = Annotated[list[str], typer.Argument(metavar="NS/NAME...", help="The jobs' bindings.")]


def submit(
    files: RequiredFiles,
    priority: Priority = None,
    dry_run: DryRun = False,
    wait: Wait = False,
    timeout: Timeout = 300,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Queue jobs, each for one cluster, with no policy.

    A job waits until one cluster fits all its pods, and keeps freed room from those behind it.
    Nothing is published unless all of the input is valid.

    This creates the job nowhere. It is for producers that carry out results themselves. To have
    jobs run, apply them to a hub: see `moorage dispatch --help`.

    \b
    Example:
      moorage submit -f train.yaml --wait
    """
    from moorage.cli import waiting
    from moorage.cli.reading.manifests import read_manifests
    from moorage.cli.render.output import exit_unless_placed, show_bindings
    from moorage.client import Client
    from moorage.store.streams import publish

    with open_store(redis) as store, Client(redis) as client:
        events = _submissions(store, read_manifests(files, random_names=True), priority)
        if dry_run:
            _try_out(store, events, output)
            return
        receipts = publish(store, events)
        keys = [receipt.key for receipt in receipts]
        note(f"Submitted {', '.join(keys) if len(keys) <= 10 else counted(job=keys)}.")
        if not wait:
            waiting.warn_if_idle(store)
            return
        results = waiting.await_results(store, client, receipts, timeout)
    bindings = [result.binding for result in results]
    show_bindings(bindings, set(), output)
    exit_unless_placed(
        bindings, set(), "It stays in the queue; `moorage explain NS/NAME` says why."
    )


def finish(
    names: Names,
    failed: Failed = None,
    message: Message = "",
    namespace: Namespace = None,
    redis: RedisUrl = None,
) -> None:
    """Say that jobs have ended.

    A finished job frees what it holds and is never decided again. Submitting its name again
    starts a new run.

    \b
    Example:
      moorage finish ml/train-job
    """
    from moorage.api.kinds.table import kind_of
    from moorage.cli import waiting
    from moorage.cli.lookup import key_of, stored_or_coming
    from moorage.client import Client

    with open_store(redis) as store, Client(redis) as client:
        keys = [key_of(store, name, namespace) for name in names]
        for binding in (record.binding for record in stored_or_coming(store, keys)):
            resource = binding.spec.resource
            if not ((kind := kind_of(resource.api_version, resource.kind)) and kind.finished):
                warn(
                    f"{binding.key}: a {resource.kind} is not a job. It is now never moved or "
                    "scaled, and its holds are freed though its pods may run on."
                )
        reason = None if failed is None else "Failed" if failed else "Succeeded"
        receipts = [client.finish(key, reason, message) for key in keys]
        note(f"Published the end of {counted(job=keys)}.")
        waiting.await_any_worker(store, receipts)


def _try_out(store: "Store", events: list["Event"], output: Format) -> None:
    from moorage.api.binding import Binding
    from moorage.cli.reading.stored import submitted_work
    from moorage.cli.render.output import exit_unless_placed, show_bindings
    from moorage.schedule.plan import plan

    work = [(e.object, e.workload) for e in events if isinstance(e.object, Binding)]
    bindings = [outcome.binding for outcome in plan(*submitted_work(store, work))]
    show_bindings(bindings, set(), output)
    exit_unless_placed(bindings, set(), "It would wait in the queue.")


def _submissions(store: "Store", manifests: "Manifests", priority: int | None) -> list["Event"]:
    from moorage.api.binding import Binding
    from moorage.cli.reading.files import located
    from moorage.place.inputs.options import options_of
    from moorage.store.bindings.submission import priority_classes, submission
    from moorage.store.rules import rules_of

    events = []
    for key, entry in manifests.workloads.present.items():
        if key not in manifests.pod_runners:
            continue
        with located(entry.where):
            event = submission(store, entry.value, None, priority, manifests.priorities)
            assert isinstance(event.object, Binding)
            options_of(event.object, event.workload, rules_of(store.settings))
            event.to_json()  # refuses one that is too large
        if event.object.spec.schedule_priority is None and (named := priority_classes(entry.value)):
            warn(f"{entry.where}: no file or member has PriorityClass {min(named)}; it goes at 0")
        events.append(event)
    if not events:
        raise InvalidInput("there is nothing to submit: the input holds no workload that runs pods")
    others = manifests.clusters, manifests.bindings, manifests.policies
    if any(each.present for each in (*others, manifests.overrides, manifests.budgets)):
        warn("only workloads are submitted; `moorage apply` reads clusters, bindings and policies")
    return events
