"""Functions of `nn` that are also methods. They import on use, since `nn` is built on this package."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor


@api()
def softmax(input: Tensor, dim: int | None = None, dtype: DTypeLike = None) -> Tensor:
    """As in PyTorch, the default is the first axis at ranks 0, 1 and 3, and otherwise the second."""
    from oarlock.paddle.nn import functional

    return functional.softmax(input, int(input.ndim not in (0, 1, 3)) if dim is None else dim, dtype)


def _create_parameter(*args: Any, **keywords: Any) -> Any:
    """`paddle.create_parameter`."""
    from oarlock.paddle.nn._param_attr import create_parameter

    return create_parameter(*args, **keywords)


Tensor.create_parameter = staticmethod(_create_parameter)  # type: ignore[attr-defined]
