"""Which mode the program is in, and names that projects import from here."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import current_place as _current_expected_place
from oarlock.runtime.tensor import state

_current_expected_place_ = _current_expected_place
_ON_FIRST_USE = {
    **{f"{kind}Place": "_place" for kind in ("CPU", "CUDAPinned", "CUDA", "Custom", "IPU", "XPU")},
    **dict.fromkeys(["get_default_dtype", "set_default_dtype"], "_core.dtypes"),
    **dict.fromkeys(["get_flags", "set_flags"], "_core.flags"),
    **dict.fromkeys(["load", "save"], "framework.io"),
    **dict.fromkeys(["grad", "no_grad"], "autograd"),
    **dict.fromkeys(["Block", "Parameter", "Program", "convert_np_dtype_to_dtype_"], "base.framework"),
    **dict.fromkeys(["disable_static", "enable_static"], "static._program"),
    "LayerHelper": "base.layer_helper", "ParamAttr": "nn._param_attr", "_dygraph_tracer": "base._tracer",
    "core": "base", "seed": "tensor",
}  # fmt: skip

__all__ = [
    "_current_expected_place", "_current_expected_place_", "disable_signal_handler", "dygraph_only",
    "in_dynamic_mode", "in_dynamic_or_pir_mode", "in_pir_mode", "use_pir_api",
]  # fmt: skip


def in_dynamic_mode() -> bool:
    """Whether calls give values. They do not in static mode, or while `jit.save` traces a model."""
    return state.current_trace() is None


def in_pir_mode() -> bool:
    """Whether calls are recorded into a graph."""
    return not in_dynamic_mode()


def in_dynamic_or_pir_mode() -> bool:
    """True: there is no third mode."""
    return True


def use_pir_api() -> bool:
    """Whether models are saved as `.json`, which they always are."""
    return True


def dygraph_only(func: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the function refuse to be called in static mode."""

    @functools.wraps(func)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if state.current_program() is not None:
            raise AssertionError(f"{func.__name__} works in dynamic mode only")
        return func(*args, **kwargs)

    return checked


def disable_signal_handler() -> None:
    """Has nothing to undo: Oarlock installs no signal handlers."""


def _no_check_dy2st_diff() -> contextlib.AbstractContextManager[None]:
    """Has nothing to switch off: `to_static` runs the code as it is."""
    return contextlib.nullcontext()


def _stride_in_no_check_dy2st_diff() -> contextlib.AbstractContextManager[None]:
    """Has nothing to switch off: an export keeps the views that eager code has."""
    return contextlib.nullcontext()


__getattr__ = attribute_reader(__name__, **_ON_FIRST_USE)
