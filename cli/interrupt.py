"""Ending the process soon after Ctrl-C, whatever its threads are waiting for.

Python raises KeyboardInterrupt only once the main thread is back from a C library, and it waits for
every worker thread before it exits. A stalled server or disk can hold either for minutes.
"""

import os
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

INTERRUPTED = 130
"""The exit status by which shells know Ctrl-C."""
GRACE_SECONDS = 3
"""Time to tidy up. Nothing depends on it: every file is safe against a kill."""

_has_said_stopped = threading.Event()


def say_stopped() -> None:
    """Tell the user that the command was stopped."""
    _has_said_stopped.set()
    click.echo("\nStopped. A scan or a training run carries on when given again.", err=True)


@contextmanager
def ending_soon_after_ctrl_c() -> Iterator[None]:
    """Watch for Ctrl-C from a thread, and end the process if it has not ended by itself in time."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    # Python's C-level handler writes each signal's number here at once.
    before = signal.set_wakeup_fd(sender.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=_watch, args=[receiver], daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        sender.close()


def _watch(receiver: socket.socket) -> None:
    with receiver:
        while signals := receiver.recv(64):
            if signal.SIGINT in signals:
                time.sleep(GRACE_SECONDS)
                if not _has_said_stopped.is_set():
                    say_stopped()
                os._exit(INTERRUPTED)
