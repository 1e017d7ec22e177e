"""Modes, programs and the current place, under their older names."""

from oarlock.paddle._dtypes import as_dtype as convert_np_dtype_to_dtype_
from oarlock.paddle._flags import get_flags, set_flags
from oarlock.paddle._missing import attribute_reader
from oarlock.paddle._parameter import Parameter as EagerParamBase
from oarlock.paddle._place import current_place as _current_expected_place
from oarlock.paddle.framework import in_dynamic_mode as in_dygraph_mode, in_pir_mode, use_pir_api
from oarlock.paddle.static import (
    Program,
    Variable,
    default_main_program,
    default_startup_program,
    program_guard,
)

__all__ = [
    "EagerParamBase", "Program", "Variable", "_current_expected_place", "default_main_program",
    "default_startup_program", "get_flags", "in_dygraph_mode", "in_pir_mode", "program_guard", "set_flags",
    "use_pir_api", "convert_np_dtype_to_dtype_", "grad_var_name",
]  # fmt: skip


def grad_var_name(var_name: str) -> str:
    """The name of that value's gradient in a program."""
    return f"{var_name}@GRAD"


__getattr__ = attribute_reader(__name__)
