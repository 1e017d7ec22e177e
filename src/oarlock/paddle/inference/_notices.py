"""Tells a program, once, of each thing that it asked of a predictor and does not get."""

import warnings

OWN_COMPILER = "Oarlock runs every model with its own compiler"
OWN_DTYPES = "a model runs in its own dtypes, which convert_to_mixed_precision can lower"
NO_BFLOAT16 = "this processor has no instructions for it, so the model stays in float32"
OWN_PASSES = "Oarlock always optimises a model, and with passes of its own"
OWN_CACHE = "Oarlock keeps compiled code in OARLOCK_CACHE_DIR, which `oarlock compile` fills"
OWN_REPORTS = "`oarlock run --explain` and oarlock.observe() show the graphs and each kernel's time"
SIMULATOR = "this device is a simulator, which a predictor does not tune"

_told: set[str] = set()


def tell_once(switch: str, reason: str, depth: int = 1) -> None:
    """`depth` counts the calls between the program and this one."""
    if (message := f"{switch} has no effect: {reason}") not in _told:
        warnings.warn(message, stacklevel=depth + 2)
        _told.add(message)
