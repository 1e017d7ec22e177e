"""Starts another Python, which finds the same packages as this one."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

# A relative entry must keep its meaning when the program moves to a folder that holds other modules.
_FIRST_PATH: list[str] = []
with contextlib.suppress(OSError):  # the working folder is gone
    _FIRST_PATH += map(os.path.abspath, sys.path)


def is_available() -> bool:
    """Not in a frozen program, or in one that embeds Python."""
    return not getattr(sys, "frozen", False) and Path(sys.executable or "").name.lower().startswith("python")


def start(
    module: str, settings: Mapping[str, str], stdin: int | IO[Any], stdout: int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    """It runs that module in silence, with those further environment variables."""
    if not is_available():
        raise FileNotFoundError("this program has no Python interpreter to start")
    path = os.pathsep.join(dict.fromkeys([*_FIRST_PATH, *map(os.fspath, filter(os.path.isabs, sys.path))]))
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module], 0, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL,
        env={**os.environ, **settings, "PYTHONPATH": path},
        start_new_session=True,  # Ctrl-C is for the program, which may well carry on
    )  # fmt: skip
