"""`moorage status`."""

from moorage.cli.options import Format, Output, RedisUrl, Refresh, open_store


def status(watch: Refresh = False, output: Output = Format.TABLE, redis: RedisUrl = None) -> None:
    """Show how the workers, the backlog and the members are doing.

    \b
    Examples:
      moorage status --watch
      moorage status -o json
    """
    from moorage.cli.render.live import present
    from moorage.cli.render.overview import Observer

    with open_store(redis) as store:
        present(Observer(store, output).look, output, watch)
