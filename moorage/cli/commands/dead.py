"""`moorage dead`."""

from typing import TYPE_CHECKING, Annotated

import typer

from moorage.api.errors import InvalidInput
from moorage.cli.options import Format, Output, RedisUrl, open_store
from moorage.cli.render.terminal import counted, note, show_table, warn

if TYPE_CHECKING:
    from moorage.store.connection import Store
    from moorage.store.streams import DeadLetter

Ids = Annotated[
    list[str] | None, typer.Argument(metavar="[ID]...", help="Only these. Default: all of them.")
]
Replay = Annotated[
    bool, typer.Option("--replay", help="Publish their events again, and remove the letters.")
]
Discard = Annotated[bool, typer.Option("--discard", help="Remove the letters for good.")]


def dead(
    ids: Ids = None,
    replay: Replay = False,
    discard: Discard = False,
    output: Output = Format.TABLE,
    redis: RedisUrl = None,
) -> None:
    """List, replay or discard the events that could not be read.

    An event that still cannot be read becomes a new dead letter. A replayed event counts as the
    newest for its binding, unless it carries an older generation.

    \b
    Examples:
      moorage dead -o wide
      moorage dead --replay 1767366245000-0
    """
    from moorage.store import streams

    if replay and discard:
        raise InvalidInput("give --replay or --discard, not both")
    with open_store(redis) as store:
        letters = [letter for letter in streams.dead_letters(store) if not ids or letter.id in ids]
        if unknown := sorted(set(ids or ()) - {letter.id for letter in letters}):
            raise InvalidInput(f"no dead letter has the ID {unknown[0]}; `moorage dead` lists them")
        if replay:
            _replay(store, letters)
        elif discard:
            for letter in letters:
                streams.discard(store, letter)
            note(f"Discarded {counted(letter=letters)}.")
        else:
            _show(letters, output)


def _replay(store: "Store", letters: list["DeadLetter"]) -> None:
    from moorage.store.streams import replay

    replayed = []
    for letter in letters:
        if letter.event:
            replayed.append(replay(store, letter))
        else:
            warn(f"{letter.id}: its event was not kept, so it can only be discarded")
    note(f"Replayed {counted(event=replayed)}.")


def _show(letters: list["DeadLetter"], output: Format) -> None:
    from moorage.api.base import to_timestamp
    from moorage.api.events import stream_order
    from moorage.cli.render.output import show_data

    items = [
        {
            "id": letter.id,
            "time": to_timestamp(stream_order(letter.id)[0] / 1000),
            "error": letter.error,
            "event": letter.event.decode(errors="backslashreplace"),
        }
        for letter in letters
    ]
    fields = ["id", "time", "error", *(["event"] if output == Format.WIDE else [])]
    if output.is_data:
        show_data({"items": items}, output)
    elif items:
        show_table([f.upper() for f in fields], [[item[f] for f in fields] for item in items])
    else:
        note("No dead letters.")
