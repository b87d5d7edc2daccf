"""Showing something once, or afresh each second under `--watch`."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.console import Group

from moorage.api.base import Json
from moorage.api.errors import Unavailable
from moorage.cli.options import Format
from moorage.cli.render import terminal
from moorage.cli.render.output import show_data
from moorage.cli.render.terminal import Cell, Styled, console, progress, to_table, to_text, warn
from moorage.cli.stopping import stop_on_signals

_REFRESH_SECONDS = 1


@dataclass(frozen=True)
class Page:
    """A result as data, and as a table with lines around it."""

    data: Json
    headers: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    above: Sequence[Sequence[Cell]] = ()
    below: Cell = ""
    """A remark, which is not part of the result."""

    def show(self, output: Format) -> None:
        if output.is_data:
            show_data(self.data, output)
            return
        for line in self.above:
            terminal.show(*line)
        if self.rows:
            terminal.show_table(self.headers, self.rows)
        if self.below:
            terminal.note(self.below)

    def draw(self) -> Group:
        table = [to_table(self.headers, self.rows)] if self.rows else []
        return Group(*(to_text(*line) for line in self.above), *table, to_text(self.below))


def present(look: Callable[[], Page], output: Format, watch: bool) -> None:
    with progress("Reading"):
        page = look()
    if watch and sys.stdout.isatty() and not output.is_data:
        _redraw(look)
        return
    page.show(output)
    if watch:
        _repeat(look, output)


def _redraw(look: Callable[[], Page]) -> None:
    from rich.live import Live

    stop = stop_on_signals()
    with Live(console=console(), auto_refresh=False) as live:
        while not stop.is_set():
            try:
                live.update(look().draw(), refresh=True)
            except Unavailable as error:
                live.update(to_text(Styled(str(error), "red")), refresh=True)
            stop.wait(_REFRESH_SECONDS)


def _repeat(look: Callable[[], Page], output: Format) -> None:
    stop = stop_on_signals()
    while not stop.wait(_REFRESH_SECONDS):
        try:
            page = look()
        except Unavailable as error:
            warn(str(error))
        else:
            print("---" if output == Format.YAML else "")
            page.show(output)
