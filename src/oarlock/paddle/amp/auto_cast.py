"""Blocks in which each call's operands are cast to the precision that suits its operator."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from oarlock.graph import Attrs, DType, Op, TensorType, dtypes
from oarlock.graph.dtypes import HALVES, float32
from oarlock.ops.elementwise import cast
from oarlock.ops.legacy import all_names
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.call import Scalar, converted
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._place import device_at
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.amp.amp_lists import BLACK, WHITE
from oarlock.runtime.tensor import state

__all__ = [
    "amp_guard", "auto_cast", "autocast", "get_autocast_cpu_dtype", "get_autocast_dtype",
    "get_autocast_gpu_dtype", "is_autocast_enabled", "is_bfloat16_supported", "is_float16_supported",
]  # fmt: skip

_Types = tuple[TensorType | None, ...]
_CASTABLE = (*HALVES, float32)


@dataclass(frozen=True)
class Policy:
    """What the dispatcher asks for each call's operands."""

    level: str
    dtype: DType
    white: frozenset[str]  # the program's own lists, which override the usual ones
    black: frozenset[str]
    promote: bool

    def __call__(self, op: Op, operands: Sequence[Any], attrs: Attrs) -> Sequence[Any]:
        if op is cast:
            return operands
        types = tuple([x._type if isinstance(x, Tensor) else getattr(x, "type", None) for x in operands])
        numbers = tuple([x.__class__ is Scalar for x in operands])
        chosen = _chosen(self, op, types, numbers, tuple(attrs.items()))
        return [
            x if new is old else Scalar(x.number, new.dtype) if number else converted(x, new.dtype)
            for x, old, new, number in zip(operands, types, chosen, numbers)
        ]


@functools.lru_cache(maxsize=4096)
def _chosen(policy: Policy, op: Op, types: _Types, numbers: tuple[bool, ...], attrs: Any) -> Any:
    """The first choice of types that the operator accepts."""

    def all_in(dtype: DType) -> list[_Types]:
        cast_all = tuple(TensorType(dtype, x.shape) if x and x.dtype in _CASTABLE else x for x in types)
        # Some operators want their numbers in float32 whatever the tensors are.
        return [cast_all, tuple(old if number else new for old, new, number in zip(types, cast_all, numbers))]

    names = all_names(op)
    if names & policy.white or (names & WHITE and not names & policy.black):
        choices = all_in(policy.dtype)
    elif names & (policy.black | BLACK[policy.level]) or policy.level == "OD":
        choices = all_in(float32)
    else:
        choices = [types, *all_in(float32 if policy.promote or policy.level == "O1" else policy.dtype)]
    for candidate in choices:
        with contextlib.suppress(TypeError, ValueError):
            op.infer(candidate, dict(attrs))
            return candidate
    return types


def half_dtype(name: str, dtype: DTypeLike) -> DType:
    if (found := as_dtype(dtype)) not in HALVES:
        raise ValueError(f"{name}: dtype must be float16 or bfloat16, not {found.name}")
    return found


def has_effect(name: str, half: DType) -> bool:
    """Warns if it has none."""
    device = state.current_device()
    if not (gains := device.gains_from(half)):
        warnings.warn(f"{name} has no effect on this {device.name} device in {half.name}", stacklevel=4)
    return gains


@contextlib.contextmanager
def auto_cast(
    enable: bool = True,
    custom_white_list: Iterable[str] | None = None,
    custom_black_list: Iterable[str] | None = None,
    level: str = "O1",
    dtype: DTypeLike = "float16",
    use_promote: bool = True,
) -> Iterator[None]:
    """Runs the block's products in half precision, and what needs range or digits in float32.

    Put the forward pass and the loss inside it. It casts operands, and leaves the parameters as they are. On
    a device that gains nothing from `dtype`, it warns and does nothing.

    - `dtype` is "float16", which needs a `GradScaler` for training, or "bfloat16".
    - At `level` "O1", other operators take their operands as they are, and mixed ones in float32. "O2" keeps
      less in float32, and without `use_promote` takes mixed operands in half precision; it goes with
      `decorate`. "OD" halves only the products, and "O0" nothing.
    - `custom_white_list` names more operators to run in half precision, and `custom_black_list` more to run
      in float32.
    """
    level, policy = level.upper(), None
    choice("auto_cast", "level", level, ("O0", *BLACK))
    white, black = frozenset(custom_white_list or ()), frozenset(custom_black_list or ())
    if white & black:
        raise ValueError(f"auto_cast: {min(white & black)!r} is in both the white and the black list")
    if (
        enable
        and level != "O0"
        and (half := half_dtype("auto_cast", dtype))
        and has_effect("auto_cast", half)
    ):
        policy = Policy(level, half, white, black, use_promote)
    with state.autocast(policy):
        yield


amp_guard = auto_cast


def autocast(
    device_type: str | None, dtype: DTypeLike = "float16", enabled: bool = True, cache_enabled: bool = True
) -> contextlib.AbstractContextManager[None]:
    """`auto_cast`, with PyTorch's arguments."""
    return auto_cast(enabled, dtype=dtype or dtypes.float16)


def current_policy() -> Policy | None:
    found = state.thread.dispatch.autocast
    return found if isinstance(found, Policy) else None


def amp_state() -> dict[str, Any] | None:
    """The arguments of the enclosing `auto_cast`, if it has an effect."""
    if (policy := current_policy()) is None:
        return None
    lists = {"custom_white_list": set(policy.white) or None, "custom_black_list": set(policy.black) or None}
    return {
        "enable": True,
        **lists,
        "level": policy.level,
        "dtype": policy.dtype.name,
        "use_promote": policy.promote,
    }


def amp_global_state() -> SimpleNamespace:
    """Its `amp_dtype` names the dtype of the enclosing `auto_cast`, or else float32."""
    policy = current_policy()
    return SimpleNamespace(amp_dtype=(policy.dtype if policy else float32).name)


def is_autocast_enabled(device_type: str | None = None) -> bool:
    """Whether this thread is inside an `auto_cast` that has an effect."""
    return current_policy() is not None


def get_autocast_dtype(device_type: str | None = None) -> str:
    """The half-precision dtype of the enclosing `auto_cast`, or else float16."""
    policy = current_policy()
    return (policy.dtype if policy else dtypes.float16).name


get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype


def is_float16_supported(device: Any = None) -> bool:
    """Whether the device multiplies float16 matrices itself. As in Paddle, the CPU says no."""
    return device_at(device).name != "cpu" and device_at(device).computes_in(dtypes.float16)


def is_bfloat16_supported(device: Any = None) -> bool:
    """Whether the device multiplies bfloat16 matrices itself."""
    return device_at(device).computes_in(dtypes.bfloat16)


__getattr__ = attribute_reader(__name__)
