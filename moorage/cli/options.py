"""Options that several commands share, as annotations for their parameters."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput

if TYPE_CHECKING:
    from moorage.store.connection import Store


class Format(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"
    YAML = "yaml"

    @property
    def is_data(self) -> bool:
        return self in (Format.JSON, Format.YAML)


@contextmanager
def open_store(redis: str | None) -> "Iterator[Store]":
    """Its settings that bear on decisions are the scheduler's, and not the shell's."""
    from moorage.config.settings import load_settings
    from moorage.store.connection import Store
    from moorage.store.rules import the_schedulers_rules

    with closing(Store(load_settings(redis))) as store, the_schedulers_rules(store):
        yield store


def live_store(
    ctx: typer.Context, live: bool, redis: str | None, members: Path | None
) -> "Store | None":
    """Under `--live`, the store. It is open until the command ends."""
    if live and members:
        raise InvalidInput("--live uses the stored members, so it takes no --members")
    if redis and not live:
        raise InvalidInput("--redis is read only under --live")
    return ctx.with_resource(open_store(redis)) if live else None


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"moorage {version('moorage')}")
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True),
]
RedisUrl = Annotated[
    str | None,
    typer.Option(
        "--redis",
        metavar="URL",
        help="The Redis to use. Default: MOORAGE_REDIS_URL, else the one that `moorage up` runs.",
    ),
]
_FILES = typer.Option(
    "-f",
    "--filename",
    metavar="PATH",
    help="A YAML or JSON file, a folder of them, or - for standard input. Repeatable.",
)
Files = Annotated[list[Path] | None, _FILES]
RequiredFiles = Annotated[list[Path], _FILES]
Members = Annotated[
    Path | None,
    typer.Option(
        "--members",
        metavar="DIR",
        help="A folder with one file per member, CLUSTER.json or .yaml, of its nodes and pods.",
    ),
]
Output = Annotated[Format, typer.Option("-o", "--output", help="The form of the result.")]
BindingName = Annotated[str, typer.Argument(metavar="NS/NAME", help="The binding.")]
ClusterName = Annotated[str, typer.Argument(metavar="CLUSTER", help="The cluster.")]
Live = Annotated[
    bool,
    typer.Option("--live", help="Use the members and holds in Redis, and write nothing there."),
]
Refresh = Annotated[bool, typer.Option("-w", "--watch", help="Keep it live.")]
Namespace = Annotated[
    str | None, typer.Option("-n", "--namespace", metavar="NAME", help="The namespace to look in.")
]
AllNamespaces = Annotated[
    bool, typer.Option("-A", "--all-namespaces", help="Look in every namespace.")
]
Selector = Annotated[
    str | None,
    typer.Option(
        "-l",
        "--selector",
        metavar="LABELS",
        help="Only bindings with these labels, as in 'app=web,tier in (gold,silver)'.",
    ),
]
