"""When an engine has warmed up. Only Oarlock changes its code as it runs, and `observe` tells when."""

import time
from collections.abc import Callable

_MOST_SECONDS = 60
_SECONDS_BETWEEN_LOOKS = 0.25  # a step that is observed runs a little slower
_NEGLIGIBLE = 0.02  # of the kernels' time
_FOR_GOOD = "too slight to record", "leaves its operator to NumPy"  # reasons to stay in the direct tier


def _could_be_compiled(kernel: str) -> bool:
    """Whether compiling would do away with it, as it does not with host operators."""
    from oarlock.graph import OPS

    op = OPS.get(kernel.removesuffix(" (direct)")) if kernel.endswith(" (direct)") else None
    return kernel == "rearranging" or (op is not None and not getattr(op, "host", False))


def is_warm(seen) -> bool:
    """Whether the work that Oarlock was observed to do has nothing more to gain from compiling."""
    waiting = [why for tier, why in seen.tiers if tier == "direct" or "rearranged" in why]
    waiting = [why for why in waiting if not any(reason in why for reason in _FOR_GOOD)]
    if seen.compilations or any("being compiled" in why for why in waiting):
        return False
    direct = sum(totals.seconds for name, totals in seen.kernels.items() if _could_be_compiled(name))
    return not waiting or direct < _NEGLIGIBLE * sum(totals.seconds for totals in seen.kernels.values())


def warm(library: str, step: Callable[[], object]) -> None:
    """Takes steps, as any program would, until they run on the code that the engine will keep."""
    if library != "oarlock":
        return
    import oarlock

    deadline = time.perf_counter() + _MOST_SECONDS
    while True:
        with oarlock.observe() as seen:
            step()
        if is_warm(seen):
            return
        if (now := time.perf_counter()) > deadline:
            raise TimeoutError(f"not warm after {_MOST_SECONDS} s; the last step ran {dict(seen.tiers)}")
        while time.perf_counter() < now + _SECONDS_BETWEEN_LOOKS:
            step()
