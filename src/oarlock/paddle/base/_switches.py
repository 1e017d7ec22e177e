"""Switches and queries of Paddle's core. The switches choose among its own engines, and change no result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import binding

from oarlock import settings
from oarlock.paddle._core.flags import get_flags, set_flags
from oarlock.paddle._opset import (
    operators,  # noqa: F401
    schema,
)
from oarlock.paddle.device import is_compiled_with_cuda

__all__ = [
    "_is_all_prim_enabled", "_is_bwd_prim_enabled", "_is_eager_prim_enabled", "_is_fwd_prim_enabled",
    "_set_eager_deletion_mode", "_set_prim_all_enabled", "_set_prim_backward_enabled",
    "_set_prim_forward_enabled", "disable_layout_autotune", "enable_layout_autotune", "get_all_op_names",
    "globals", "grad_var_suffix", "is_compiled_with_dist", "is_compiled_with_mkldnn", "op_support_gpu",
    "is_compiled_with_avx", "supports_avx512f", "set_prim_eager_enabled", "supports_bfloat16",
    "use_layout_autotune",
]  # fmt: skip


def _switch(*flags: str) -> tuple[Callable[[], bool], Callable[[bool], None]]:
    def is_on() -> bool:
        return all(settings.flag(flag, False) for flag in flags)

    def turn(on: bool) -> None:
        if not isinstance(on, bool):
            raise TypeError(f"{flags[0]} is True or False, not {on!r}")
        set_flags(dict.fromkeys(flags, on))

    return is_on, turn


# Paddle opens composite operators only on request. Here each device opens those that it does not have.
_is_fwd_prim_enabled, _set_prim_forward_enabled = _switch("FLAGS_prim_forward")
_is_bwd_prim_enabled, _set_prim_backward_enabled = _switch("FLAGS_prim_backward")
_is_all_prim_enabled, _set_prim_all_enabled = _switch("FLAGS_prim_forward", "FLAGS_prim_backward")
_is_eager_prim_enabled, set_prim_eager_enabled = _switch("FLAGS_prim_eager")
use_layout_autotune, _set_layout_autotune = _switch("FLAGS_use_layout_autotune")


def enable_layout_autotune() -> None:
    """Only sets the switch: the compiler always chooses layouts."""
    _set_layout_autotune(True)


def disable_layout_autotune() -> None:
    """Only clears the switch: the compiler always chooses layouts."""
    _set_layout_autotune(False)


def _set_eager_deletion_mode(gigabytes: float, fraction: float, fast: bool, /) -> None:
    """Only sets the flags: a value is always freed after its last use."""
    names = "eager_delete_tensor_gb", "memory_fraction_of_eager_deletion", "fast_eager_deletion_mode"
    set_flags({f"FLAGS_{name}": x for name, x in zip(names, (gigabytes, fraction, fast))})


class _Flags:
    def __getitem__(self, name: str) -> Any:
        return get_flags(name)[name]

    def __setitem__(self, name: str, value: Any) -> None:
        set_flags({name: value})

    def __contains__(self, name: str) -> bool:
        try:
            return bool(get_flags(name))
        except ValueError:
            return False

    is_public = __contains__

    def get(self, name: str, default: Any = None) -> Any:
        return get_flags(name)[name] if name in self else default


def globals() -> _Flags:
    """The flags, to read and set by name."""
    return _Flags()


def grad_var_suffix() -> str:
    """What the name of a gradient in a program ends with."""
    return "@GRAD"


def get_all_op_names(lib: str = "all") -> list[str]:
    """The legacy operators that Oarlock has. All count as Paddle's "phi" library, and none as its "fluid"."""
    if lib not in ("all", "phi", "fluid"):
        raise ValueError(f"get_all_op_names: lib must be 'all', 'phi' or 'fluid', not {lib!r}")
    return [] if lib == "fluid" else sorted(schema.LEGACY)


def op_support_gpu(op_type: str) -> bool:
    """Whether there is a GPU, and Oarlock has that legacy operator."""
    return is_compiled_with_cuda() and op_type in schema.LEGACY


def supports_bfloat16() -> bool:
    """True: the CPU computes in bfloat16 on any processor."""
    return True


def supports_avx512f() -> bool:
    """Whether the processor has AVX-512."""
    return bool(binding.get_host_cpu_features().get("avx512f"))


def is_compiled_with_avx() -> bool:
    """Whether the processor has AVX, since code is generated for the host."""
    return bool(binding.get_host_cpu_features().get("avx"))


def is_compiled_with_dist() -> bool:
    """True: jobs of several ranks need no other build."""
    return True


def is_compiled_with_mkldnn() -> bool:
    """False: Oarlock has its own kernels."""
    return False
