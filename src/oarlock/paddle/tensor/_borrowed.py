"""Members of `Tensor` that come from packages built on this one, and so import on use."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.publish import api, attribute
from oarlock.paddle._tensor import Tensor


@api()
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """As in PyTorch, the default is the first axis at ranks 0, 1 and 3, and otherwise the second."""
    from oarlock.paddle.nn import functional

    return functional.softmax(input, int(input.ndim not in (0, 1, 3)) if dim is None else dim, dtype)


@attribute
def block(x: Tensor) -> object:
    """What older programs pass to an initialiser along with the parameter."""
    from oarlock.paddle.static import default_main_program

    return default_main_program().global_block()


def _sharding() -> ModuleType:
    from oarlock.paddle.distributed.auto_parallel import _members

    return _members


@attribute
def process_mesh(x: Tensor) -> object:
    """The mesh of a sharded tensor, and otherwise None."""
    return _sharding().mesh_of(x)


@attribute
def placements(x: Tensor) -> object:
    """How a sharded tensor lies along each axis of its mesh, and otherwise None."""
    return _sharding().placements_of(x)


def _create_parameter(*args: Any, **keywords: Any) -> Any:
    """`paddle.create_parameter`."""
    from oarlock.paddle.nn._param_attr import create_parameter

    return create_parameter(*args, **keywords)


Tensor.create_parameter = staticmethod(_create_parameter)  # type: ignore[attr-defined]
