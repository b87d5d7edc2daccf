import contextlib
import os
import pty
import re
import subprocess
import sys

import pytest
import typer

from moorage.cli.app import app
from tests.support.cli import COMMAND, moorage, moorage_process
from tests.support.manifests import binding

NASTY = "[red]x[bold]:smile:\x1b]0;t\x07\x9b\u202e\n"


def on_a_terminal(*args, **env):
    ours, theirs = pty.openpty()
    outside = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    command = [*COMMAND, *map(str, args)]
    env = outside | {"TERM": "xterm", **env}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=env):
        os.close(theirs)
        seen = b""
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(ours, 65536):
                seen += chunk
    os.close(ours)
    return seen.decode()


def test_help_shows_each_commands_whole_summary():
    summaries = moorage("--help").stdout.partition("Commands:")[2]
    assert "drain" in summaries
    assert "..." not in summaries


def test_help_imports_nothing_heavy():
    script = "import sys, moorage.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"celery", "kubernetes", "numpy", "pydantic", "redis", "rich", "yaml"} & set(loaded)


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_every_command_has_an_example_in_its_help(command):
    assert re.search(rf"Examples?:\n.*moorage {command}", moorage(command, "--help").stdout)


def test_version_and_completion():
    assert re.fullmatch(r"moorage \d+\.\d+\.\d+\n", moorage("--version").stdout)
    typed = {"_MOORAGE_COMPLETE": "complete_bash", "COMP_WORDS": "moorage pl", "COMP_CWORD": "1"}
    assert moorage_process(env=typed).stdout == "plan\n"


@pytest.mark.parametrize("options", ["", "-ojson", "-oyaml", "--explain"])
def test_control_characters_in_names_never_reach_the_output(given, options):
    ran = moorage("plan", *given(binding(NASTY, placement={NASTY: 1}), a=1), *options.split())
    assert "[red]x[bold]:smile:" in ran.stdout
    assert all(line.isprintable() for line in (ran.stdout + ran.stderr).split("\n"))


def test_a_pipe_gets_whole_rows_however_narrow_the_terminal(given):
    ran = moorage("plan", *given(binding("w" * 200, replicas=9), a=1), env={"COLUMNS": "40"})
    _, row = ran.stdout.splitlines()
    assert "w" * 200 in row
    assert row.endswith("not enough to schedule.")


def test_a_terminal_gets_colour_unless_it_says_no_and_markup_stays_text(given):
    arguments = ["plan", *given(binding(NASTY), a=1)]
    coloured = on_a_terminal(*arguments, COLUMNS="160")
    plain = on_a_terminal(*arguments, COLUMNS="160", NO_COLOR="1")
    assert "\x1b[32mSuccess" in coloured
    assert "\x1b" not in plain
    assert all("[red]x[bold]:smile:\\x1b]0;t\\x07" in seen for seen in (coloured, plain))


def test_a_narrow_terminal_wraps_messages_and_never_a_name(given):
    seen = on_a_terminal(
        "plan", *given(binding("w" * 35, replicas=9), a=1), COLUMNS="80", NO_COLOR="1"
    )
    assert "w" * 35 in seen
    assert max(map(len, seen.splitlines())) <= 80


def test_a_closed_pipe_ends_it_quietly(given):
    reading, writing = os.pipe()
    os.close(reading)
    command = [*COMMAND, "plan", *given(binding(), a=1)]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_bug_is_reported_in_one_line_with_its_own_status(given, monkeypatch):
    monkeypatch.setattr("moorage.schedule.plan.plan", lambda *_: 1 / 0)
    ran = moorage("plan", *given(binding(), a=1))
    assert ran.status == 70
    assert re.fullmatch(r"error: unexpected ZeroDivisionError at \S+:\d+: .*\n", ran.stderr)
