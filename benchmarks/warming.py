"""When an engine has warmed up. Only Oarlock changes its code as it runs, and `observe` tells when."""

import time
from collections.abc import Callable

_MOST_SECONDS = 60
NOT_WARM = f"it had not warmed up after {_MOST_SECONDS} s"
_SECONDS_BETWEEN_LOOKS = 0.25  # a step that is observed runs a little slower


def is_warm(library: str, step: Callable[[], object]) -> bool:
    """Takes a step, and tells whether it ran on the code that the engine will keep."""
    if library != "oarlock":
        step()
        return True
    import oarlock

    with oarlock.observe() as seen:
        step()
    return not seen.compilations


def warm(library: str, step: Callable[[], object]) -> bool:
    """Takes steps, as any program would, until the engine is warm. False if the time runs out first."""
    deadline = time.perf_counter() + _MOST_SECONDS
    while not is_warm(library, step):
        if (now := time.perf_counter()) > deadline:
            return False
        while time.perf_counter() < now + _SECONDS_BETWEEN_LOOKS:
            step()
    return True
