"""The list of commands, in the order that `moorage --help` shows them."""

import atexit
import gc
import os
import sys

import typer

from moorage.cli.commands import (
    apply,
    connect,
    dead,
    delete,
    demo,
    estimate,
    explain,
    get,
    jobs,
    plan,
    status,
)
from moorage.cli.commands.operating import cordon, drain, history, pause, queue, top, usage
from moorage.cli.commands.roles import bridge, dispatch, flower, up, watch, worker
from moorage.cli.exits import Commands
from moorage.cli.options import Version

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


@app.callback()
def moorage(version: Version = False) -> None:
    """Decide which Kubernetes clusters run a workload, and how many replicas each gets.

    \b
    Examples:
      moorage demo
      moorage plan -f manifests/ --members members/
    """


# One line per command: `app.command()(module.function)`. Its docstring is its help.
app.command()(demo.demo)
app.command()(plan.plan)
app.command()(estimate.estimate)
app.command()(apply.apply)
app.command()(jobs.submit)
app.command()(jobs.finish)
app.command()(get.get)
app.command()(explain.explain)
app.command()(history.history)
app.command()(queue.queue)
app.command()(delete.delete)
app.command()(dead.dead)
app.command()(status.status)
app.command()(top.top)
app.command()(usage.usage)
app.command()(pause.pause)
app.command()(pause.resume)
app.command()(cordon.cordon)
app.command()(cordon.uncordon)
app.command()(drain.drain)
app.command()(connect.connect)
app.command()(up.up)
app.command()(worker.worker)
app.command()(watch.watch)
app.command()(bridge.bridge)
app.command()(dispatch.dispatch)
app.command()(flower.flower)


def main() -> None:
    # NumPy would start a thread for each core in every process, and our matrices are small.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if {"up", "worker", "watch", "bridge", "dispatch", "flower"}.intersection(sys.argv[1:2]):
        gc.set_threshold(20_000)  # By default, an eighth of a role's start goes to collections.
    else:
        # A command builds very many objects and soon ends, so looking for garbage is a waste.
        gc.set_threshold(2_000_000)
        atexit.register(gc.freeze)
    app(prog_name="moorage")
