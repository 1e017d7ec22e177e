"""`oarlock run --explain`, as seen from inside the program."""

import atexit
import contextlib
import os
import sys

from oarlock.devices.observation import observe


def explain_at_exit() -> None:
    """Observes the rest of this process, and prints what ran when it ends."""
    scope = contextlib.ExitStack()
    observation, process = scope.enter_context(observe()), os.getpid()

    def report() -> None:
        scope.close()
        if os.getpid() == process:  # a forked child inherits exit handlers
            print(observation, file=sys.stderr)

    atexit.register(report)
