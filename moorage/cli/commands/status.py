"""`moorage status`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import Unavailable
from moorage.cli.options import Format, Output, RedisUrl, open_store
from moorage.cli.render.terminal import Styled, console, progress, to_text, warn
from moorage.cli.stopping import stop_on_signals

if TYPE_CHECKING:
    from moorage.cli.render.overview import Observer

_REFRESH_SECONDS = 1


def status(
    watch: Annotated[bool, typer.Option("-w", "--watch", help="Keep it live.")] = False,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """Show how the workers, the backlog and the members are doing.

    \b
    Examples:
      moorage status --watch
      moorage status -o json
    """
    from moorage.cli.render.overview import Observer

    with open_store(redis) as store:
        observer = Observer(store)
        with progress("Reading the members"):
            overview = observer.look()
        if watch and sys.stdout.isatty() and not output.is_data:
            _redraw(observer, output)
            return
        overview.show(output)
        if watch:
            _repeat(observer, output)


def _redraw(observer: "Observer", output: Format) -> None:
    from rich.live import Live

    stop = stop_on_signals()
    with Live(console=console(), auto_refresh=False) as live:
        while not stop.is_set():
            try:
                live.update(observer.look().draw(output), refresh=True)
            except Unavailable as error:
                live.update(to_text(Styled(str(error), "red")), refresh=True)
            stop.wait(_REFRESH_SECONDS)


def _repeat(observer: "Observer", output: Format) -> None:
    stop = stop_on_signals()
    while not stop.wait(_REFRESH_SECONDS):
        try:
            overview = observer.look()
        except Unavailable as error:
            warn(str(error))
        else:
            print("---" if output == Format.YAML else "")
            overview.show(output)
