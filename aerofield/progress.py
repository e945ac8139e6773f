"""Progress bars that suit both a terminal and a log file."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

TERMINAL_SECONDS, LOG_SECONDS = 1, 30
"""The time between two redraws. A log file keeps every one."""


def progress_bar(
    items: Iterable[Item], title: str, unit: str, total: int, show: bool, done: int = 0
) -> "tqdm[Item]":
    """Wrap ``items`` in a bar on stderr, which starts at ``done`` of ``total``."""
    seconds = TERMINAL_SECONDS if show and sys.stderr.isatty() else LOG_SECONDS
    return tqdm(
        items,
        desc=title,
        unit=unit,
        total=total,
        initial=done,
        disable=not show,
        mininterval=seconds,
        miniters=1,
        smoothing=0,
    )
