"""How a long-running command learns that it is to stop."""

import signal
import threading
from queue import SimpleQueue


def stop_on_signals() -> threading.Event:
    """An event that Ctrl-C, SIGTERM, SIGQUIT or the closing of the terminal sets."""
    stop = threading.Event()
    # A handler may interrupt `stop.wait` while that holds the event's lock, so it must not set
    # the event itself. A SimpleQueue is safe to use there.
    received: SimpleQueue[int] = SimpleQueue()

    def relay() -> None:
        received.get()
        stop.set()

    threading.Thread(target=relay, name="signals", daemon=True).start()
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    hangup = () if under_nohup else (signal.SIGHUP,)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, *hangup):
        signal.signal(number, lambda number, _: received.put(number))
    return stop
