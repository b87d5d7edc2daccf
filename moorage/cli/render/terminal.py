"""All that commands print. Results go to stdout, and everything else to stderr.

Names and messages come from users, so they pass through `safe` and are never read as markup.
A terminal gets colour and wrapped cells. A pipe gets one plain line per row, never cut short.
"""

import os
import sys
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_MOST_WRAPPED_ROWS = 1000  # rich takes seconds over more


class Styled(NamedTuple):
    """Text with a rich style, such as `bold green`."""

    text: str
    style: str


Cell = str | int | Styled


def safe(text: str) -> str:
    """The text on one line, with control characters written out as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def console(*, stderr: bool = False) -> "Console":
    """A rich console that takes text literally, and under NO_COLOR has no styles at all."""
    from rich.console import Console

    return Console(
        stderr=stderr,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        markup=False,
        emoji=False,
        highlight=False,
    )


def to_text(*cells: Cell) -> "Text":
    """The cells joined as one piece of safe text, for use in anything that rich draws."""
    from rich.text import Text

    return Text.assemble(*((_plain(c), c.style if isinstance(c, Styled) else "") for c in cells))


def show(*cells: Cell) -> None:
    """Print a line of the result."""
    _print_line(cells, stderr=False)


def note(*cells: Cell) -> None:
    """Print a line that is not part of the result."""
    _print_line(cells, stderr=True)


def hint(message: str) -> None:
    """Tell a person what to try next. A script is spared."""
    if sys.stderr.isatty():
        note(Styled(message, "dim"))


def warn(message: str) -> None:
    note(Styled("warning: ", "yellow"), message)


def complain(message: str) -> None:
    note(Styled("error: ", "bold red"), message)


def show_table(headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Print a table as the result, without the columns that are empty throughout."""
    kept = [i for i in range(len(headers)) if not rows or any(row[i] != "" for row in rows)]
    headers, rows = [headers[i] for i in kept], [[row[i] for i in kept] for row in rows]
    if not (sys.stdout.isatty() and len(rows) <= _MOST_WRAPPED_ROWS and _wrapped(headers, rows)):
        Columns().show([headers, *rows])


def _wrapped(headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> bool:
    """Print the table with wrapped cells, unless that would break a name in two."""
    screen, table = console(), to_table(headers, rows)
    columns = [[_plain(cell) for cell in column] for column in zip(headers, *rows, strict=True)]
    widths = [max(len(word) for text in column for word in text.split(" ")) for column in columns]
    spare = screen.width - sum(widths) - 2 * (len(widths) - 1)
    if spare < 0:
        return False
    wants = [max(map(len, column)) - width for column, width in zip(columns, widths, strict=True)]
    # Columns that want little get it all, and the others share the rest.
    for done, index in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        extra = min(wants[index], spare // (len(wants) - done))
        table.columns[index].width = widths[index] + extra
        spare -= extra
    screen.print(table)
    return True


class Columns:
    """A plain table whose rows may come over time. A column widens when it has to."""

    def __init__(self) -> None:
        self._widths: dict[int, int] = {}

    def show(self, rows: Sequence[Sequence[Cell]]) -> None:
        lines = [[_plain(cell) for cell in row] for row in rows]
        for index, column in enumerate(zip(*lines, strict=True)):
            self._widths[index] = max(self._widths.get(index, 0), *map(len, column))
        for line in lines:
            print("  ".join(map(str.ljust, line, self._widths.values())).rstrip())
        sys.stdout.flush()


def to_table(headers: Sequence[str], rows: Sequence[Sequence[Cell]]) -> "Table":
    """A rich table that wraps what is too wide."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*map(to_text, row))
    return table


@contextmanager
def progress(message: str) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal's stderr. Call the value to change the message beside it."""
    if not sys.stderr.isatty() or os.environ.get("NO_COLOR"):
        yield lambda _: None
        return
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots", to_text(message))
    with Live(spinner, console=_stderr_console(), transient=True, redirect_stdout=False):
        yield lambda message: spinner.update(text=to_text(message))


@cache
def _stderr_console() -> "Console":
    """Only one, so that a warning appears above a spinner and not across it."""
    return console(stderr=True)


def _plain(cell: Cell) -> str:
    return safe(cell.text if isinstance(cell, Styled) else str(cell))


def _print_line(cells: Sequence[Cell], *, stderr: bool) -> None:
    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty():
        (_stderr_console() if stderr else console()).print(to_text(*cells), soft_wrap=stderr)
    else:
        print("".join(map(_plain, cells)), file=stream, flush=True)


def counted(**groups: Sized) -> str:
    """As in `2 clusters, 1 binding`. Empty groups are left out."""
    sizes = {noun: len(group) for noun, group in groups.items() if len(group)}
    words = (f"{n:,} {noun}{'s' * (n > 1)}" for noun, n in sizes.items())
    return ", ".join(words).replace("policys", "policies") or "nothing"
