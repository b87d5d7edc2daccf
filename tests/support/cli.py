"""Running the `moorage` command."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

from typer.testing import CliRunner

from moorage.cli.app import app

COMMAND = [sys.executable, "-m", "moorage"]


@dataclass
class Ran:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)


def moorage(*args, stdin=None, env=None):
    """Run a command in this process, which saves importing everything again."""
    result = CliRunner().invoke(
        app, [str(arg) for arg in args], input=stdin, env=env, catch_exceptions=False
    )
    return Ran(result.exit_code, result.stdout, result.stderr)


def moorage_process(*args, env=None, timeout=120, **options):
    """Run a command as users do. `options` go to `subprocess.run`."""
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )
    return Ran(done.returncode, done.stdout, done.stderr)
