"""A child process that shows no window, and can be stopped together with its own children."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

GRACE_SECONDS = 1.5


@contextmanager
def running(arguments: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process with ``Popen``'s options, and stop it if it outlives the block."""
    if sys.platform == "win32":
        options["creationflags"] = subprocess.CREATE_NO_WINDOW
    else:
        options["start_new_session"] = True
    process = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, **options)
    try:
        yield process
    finally:
        if process.poll() is None:
            _stop_with_children(process)
            process.kill()
            process.wait()


def _stop_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        # aerofield.exe only launches Python, and without a console neither can be sent Ctrl-C.
        taskkill = os.path.join(os.environ["SYSTEMROOT"], "System32", "taskkill.exe")
        with running([taskkill, "/F", "/T", "/PID", str(process.pid)]) as killer:
            killer.wait()
        return
    # macOS answers PermissionError for a group whose members have all just ended.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGINT)  # as Ctrl-C, after which aerofield tidies up
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)
