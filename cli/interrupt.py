"""Ending the process soon after Ctrl-C, whatever its threads are waiting for.

Python raises KeyboardInterrupt only once the main thread is back from a C library, and it waits for
every worker thread before it exits. A stalled server or disk can hold either for minutes. So a
thread ends the process after a grace period. rasterio waits for some requests while it holds the
interpreter's lock, when no thread can run, so on Unix a forked process is the last resort.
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
POLL_SECONDS = 0.05

_has_said_stopped = threading.Event()


def say_stopped() -> None:
    """Tell the user that the command was stopped."""
    _has_said_stopped.set()
    click.echo("\nStopped. A scan or a training run carries on when given again.", err=True)


@contextmanager
def ending_soon_after_ctrl_c() -> Iterator[None]:
    """Watch for Ctrl-C, and end the process if it has not ended by itself in time."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    parent = os.getpid()
    if hasattr(os, "fork") and threading.active_count() == 1 and not os.fork():
        try:
            sender.close()
            _watch_from_outside(receiver, parent)
        finally:
            os._exit(0)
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
        # Ctrl-C is only peeked at, so that the forked process sees it too.
        while signals := receiver.recv(64, socket.MSG_PEEK):
            if signal.SIGINT in signals:
                time.sleep(GRACE_SECONDS)
                if not _has_said_stopped.is_set():
                    say_stopped()
                os._exit(INTERRUPTED)
            receiver.recv(len(signals))


def _watch_from_outside(receiver: socket.socket, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.closerange(0, 2)  # whoever reads the command's output must not wait for this process
    while signal.SIGINT not in (signals := receiver.recv(64, socket.MSG_PEEK)):
        if not signals:
            return
        time.sleep(POLL_SECONDS)
    deadline = time.monotonic() + GRACE_SECONDS + 1
    while os.getppid() == parent:
        if time.monotonic() > deadline:
            say_stopped()
            os.kill(parent, signal.SIGKILL)
            return
        time.sleep(POLL_SECONDS)
