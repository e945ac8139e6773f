"""Finding the ``aerofield`` command, and running it with Processing's progress bar and Cancel."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from processing.core.ProcessingConfig import ProcessingConfig
from qgis.core import QgsProcessingException, QgsProcessingFeedback
from qgis.PyQt.QtCore import QCoreApplication

from .environment import without_qgis
from .process import running

SETTING, SETTING_LABEL = "AEROFIELD_COMMAND", "Path of the aerofield command"
REMEDY = (
    f"install aerofield, and set '{SETTING_LABEL}' in "
    "Settings > Options > Processing > Providers > aerofield"
)
POLL_SECONDS = 0.05
PROGRESS_BAR = re.compile(r"\r(?:([^\r\n|]*): )? *(\d{1,3})%\|")
"""The start of a tqdm bar: its description, if it has one, and its percentage."""
ANY_BAR = re.compile(r"%\||\[\d\d:\d\d")
"""A percentage, or the elapsed time that a bar with no total shows."""


@dataclass(frozen=True)
class Command:
    """Runs ``aerofield`` for one run of an algorithm. Temporary files go in ``workspace``."""

    workspace: Path
    feedback: QgsProcessingFeedback

    def run(self, verb: str, subject: str, options: Mapping[str, object]) -> str:
        """Run ``aerofield VERB OPTIONS -- SUBJECT``, and return what it printed.

        An option whose value is True is a flag. One that is None, False or "" is left out.

        Raises:
            QgsProcessingException: The command failed with no result, or was cancelled.
        """
        # With `=` and `--`, nothing that starts with a dash is taken for an option.
        words = [
            name if value is True else f"{name}={value}"
            for name, value in options.items()
            if value is not None and value is not False and value != ""
        ]
        program = find_command()
        status, stdout, stderr = self._execute([program, verb, *words, "--", subject])
        errors = re.findall(r"(?:^|[\r\n])Error: ([^\r\n]+)", stderr)
        if status and not errors:
            self.feedback.pushConsoleInfo(stderr)
            raise QgsProcessingException(_crash_message(program, status, stderr))
        if status and not stdout.strip():
            raise QgsProcessingException("\n".join(errors))
        # An error can come with a result, such as one written beside a file that is in use.
        for line in re.split(r"[\r\n]", stderr):
            if line.strip() and not ANY_BAR.search(line):
                self.feedback.pushWarning(re.sub("^Error: ", "", line))
        return stdout

    def run_json(self, verb: str, subject: str, options: Mapping[str, object]) -> dict[str, Any]:
        """Run the command with ``--json``, and return the summary that it prints."""
        printed = self.run(verb, subject, {**options, "--json": True})
        try:
            return json.loads(printed)
        except ValueError:
            raise QgsProcessingException(f"{find_command()} is not aerofield: {REMEDY}") from None

    def _execute(self, arguments: list[str]) -> tuple[int, str, str]:
        """Return the exit status, stdout and stderr."""
        environment = {
            **without_qgis(os.environ),
            **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.workspace)),
            "PYTHONIOENCODING": "utf-8",
        }
        printed = self.workspace / "stdout.txt"
        try:
            with printed.open("wb") as stdout, running(
                arguments, env=environment, stdout=stdout, stderr=subprocess.PIPE
            ) as process:  # fmt: skip
                stderr = _follow_progress(process, self.feedback)
        except OSError as error:
            message = f"Cannot run {arguments[0]} ({error.strerror}): {REMEDY}"
            raise QgsProcessingException(message) from error
        # A temporary copy is named after its layer, and its folder would only mislead.
        stderr = re.sub(re.escape(str(self.workspace)) + r"[\\/](\w+[\\/])?", "", stderr)
        return process.returncode, printed.read_text("utf-8", "replace"), stderr


def find_command() -> str:
    """Return the command's path: from Processing's options, or else from the ``PATH``."""
    chosen = ProcessingConfig.getSetting(SETTING)
    if chosen:
        found = shutil.which(os.path.expanduser(chosen))
    else:
        # pipx and uv install here, and QGIS's launchers leave it out of PATH.
        user_programs = os.path.expanduser("~/.local/bin")
        found = shutil.which("aerofield") or shutil.which("aerofield", path=user_programs)
    if not found:
        place = f"at {chosen}" if chosen else "on the PATH"
        raise QgsProcessingException(f"There is no aerofield command {place}: {REMEDY}")
    return found


def stop_if_cancelled(feedback: QgsProcessingFeedback) -> None:
    """Raise ``QgsProcessingException`` if the user has pressed Cancel or Ctrl-C."""
    QCoreApplication.processEvents()  # qgis_process hears Ctrl-C only as an event
    if feedback.isCanceled():
        raise QgsProcessingException("Cancelled")


def _follow_progress(process: subprocess.Popen[bytes], feedback: QgsProcessingFeedback) -> str:
    """Pass on the progress bars until the process ends, and return all of its stderr."""
    chunks: list[bytes] = []
    # A thread, since Windows cannot poll a pipe.
    reader = threading.Thread(target=_collect, args=(process.stderr, chunks), daemon=True)
    reader.start()
    shown = ""
    while reader.is_alive() or process.poll() is None:
        time.sleep(POLL_SECONDS)
        stop_if_cancelled(feedback)
        if bars := PROGRESS_BAR.findall(b"".join(chunks[-2:]).decode(errors="replace")):
            stage, percentage = bars[-1]
            if stage and stage != shown:
                feedback.setProgressText(shown := stage)
            feedback.setProgress(int(percentage))
    return b"".join(chunks).decode(errors="replace")


def _collect(pipe: Any, chunks: list[bytes]) -> None:
    with pipe:
        for chunk in iter(pipe.read1, b""):
            chunks.append(chunk)


def _crash_message(program: str, status: int, stderr: str) -> str:
    last_line = re.split(r"[\r\n]", stderr.strip())[-1] or "no message"
    return (
        f"{program} ended with status {status} and no result ({last_line}): "
        "check that `aerofield demo` works in a terminal, and that memory did not run out"
    )
