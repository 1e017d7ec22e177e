"""Paddle's older namespace, which its tests and many projects still import from."""

from oarlock.paddle._core.flags import get_flags, set_flags
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, XPUPlace
from oarlock.paddle.device import is_compiled_with_cuda, is_compiled_with_rocm, is_compiled_with_xpu
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.static import (
    BuildStrategy,
    CompiledProgram,
    Executor,
    Program,
    Scope,
    Variable,
    cpu_places,
    default_main_program,
    default_startup_program,
    device_guard,
    global_scope,
    gradients,
    name_scope,
    program_guard,
    scope_guard,
)
from oarlock.paddle.utils import unique_name

__all__ = [
    "BuildStrategy", "CPUPlace", "CUDAPinnedPlace", "CUDAPlace", "CompiledProgram", "CustomPlace", "Executor",
    "IPUPlace", "ParamAttr", "Program", "Scope", "Variable", "XPUPlace", "cpu_places", "default_main_program",
    "default_startup_program", "device_guard", "get_flags", "global_scope", "gradients",
    "is_compiled_with_cuda", "is_compiled_with_rocm", "is_compiled_with_xpu", "name_scope", "program_guard",
    "scope_guard", "set_flags", "unique_name",
]  # fmt: skip

__getattr__ = attribute_reader(__name__)
