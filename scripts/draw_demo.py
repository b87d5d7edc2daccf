"""Runs `moorage demo` in a terminal and saves what it prints as docs/images/demo.svg."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rich.console import Console
from rich.text import Text

COLUMNS = 84
PICTURE = Path(__file__).parent.parent / "docs" / "images" / "demo.svg"


def run_demo() -> str:
    reader, terminal = pty.openpty()
    env = {**os.environ, "COLUMNS": str(COLUMNS), "TERM": "xterm-256color", "NO_COLOR": ""}
    printed = b""
    with subprocess.Popen(
        [sys.executable, "-m", "moorage", "demo"], stdout=terminal, env=env
    ) as demo:
        os.close(terminal)
        with suppress(OSError):  # Linux's way of saying that the other end has closed
            while chunk := os.read(reader, 4096):
                printed += chunk
    if demo.returncode:
        sys.exit(demo.returncode)
    return printed.decode().replace("\r\n", "\n").rstrip()


def main() -> None:
    console = Console(record=True, width=COLUMNS)
    console.print(Text.from_ansi(run_demo()))
    picture = console.export_svg(title="moorage demo", unique_id="demo")
    # Without its web fonts, the picture loads nothing from elsewhere.
    PICTURE.parent.mkdir(exist_ok=True)
    PICTURE.write_text(re.sub(r"\s*@font-face \{.*?\}", "", picture, flags=re.DOTALL))


if __name__ == "__main__":
    main()
