"""How a long-running command learns that it is to stop."""

import signal
import threading


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C, SIGTERM or the closing of the terminal sets."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    # Under nohup it is ignored, and stays so.
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:
        signal.signal(signal.SIGHUP, lambda *_: stop.set())
    return stop
