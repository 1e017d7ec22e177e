"""Modes, programs and the current place, under their older names."""

import contextlib

from oarlock.paddle._core.dtypes import as_dtype as convert_np_dtype_to_dtype_
from oarlock.paddle._core.flags import get_flags, set_flags
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._parameter import Parameter as EagerParamBase
from oarlock.paddle._place import current_place as _current_expected_place
from oarlock.paddle.base._tracer import _dygraph_tracer
from oarlock.paddle.framework import (
    _current_expected_place_,
    dygraph_only,
    in_dynamic_mode as in_dygraph_mode,
    in_dynamic_or_pir_mode,
    in_pir_mode,
    use_pir_api,
)
from oarlock.paddle.static import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    program_guard,
)
from oarlock.paddle.static._program import static_mode

__all__ = [
    "EagerParamBase", "Program", "Variable", "_current_expected_place", "default_main_program",
    "default_startup_program", "get_flags", "in_dygraph_mode", "in_pir_mode", "program_guard", "set_flags",
    "use_pir_api", "convert_np_dtype_to_dtype_", "grad_var_name", "Block", "Parameter", "_dygraph_tracer",
    "_current_expected_place_", "dygraph_only", "in_dynamic_or_pir_mode",
]  # fmt: skip

GRAD_VAR_SUFFIX = "@GRAD"
Block, Parameter = Program, EagerParamBase  # a program is its own only block


def _dygraph_guard(tracer: object) -> contextlib.AbstractContextManager[None]:
    """Runs the block in eager mode, or with no tracer in static mode."""
    return static_mode(tracer is None)


def grad_var_name(var_name: str) -> str:
    """The name of that value's gradient in a program."""
    return var_name + GRAD_VAR_SUFFIX


__getattr__ = attribute_reader(
    __name__,
    core="base",
    unique_name="utils",
    _no_check_dy2st_diff="framework",
    _stride_in_no_check_dy2st_diff="framework",
)
