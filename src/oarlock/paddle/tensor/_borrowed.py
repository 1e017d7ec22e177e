"""Members of `Tensor` that come from packages built on this one, and so import on use."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle._core.publish import api, attribute, method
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


@attribute
def num_shard(x: Tensor) -> object:
    """Into how many different pieces a sharded tensor is cut."""
    return _sharding().piece_count(x)


@method
def _local_value(x: Tensor) -> Any:
    """This rank's piece of a sharded tensor, which a write to it changes."""
    return _sharding().local_value(x)


@attribute
def _local_shape(x: Tensor) -> object:
    return _local_value(x).shape


@method
def dist_attr(x: Tensor) -> object:
    """What `shard_tensor` has noted of a static program's tensor, or None."""
    return vars(x).get("_dist_attr")


@method
def is_dist_dense_tensor_type(x: Tensor) -> bool:
    """Whether there is such a note."""
    return dist_attr(x) is not None


def _create_parameter(*args: Any, **keywords: Any) -> Any:
    """`paddle.create_parameter`."""
    from oarlock.paddle.nn._param_attr import create_parameter

    return create_parameter(*args, **keywords)


Tensor.create_parameter = staticmethod(_create_parameter)  # type: ignore[attr-defined]


def _values() -> ModuleType:
    from oarlock.paddle.static import _values

    return _values


@method
def is_same(x: Tensor, other: object) -> bool:
    """Whether both stand for one value of a program."""
    return isinstance(other, Tensor) and _values().identity(x) is _values().identity(other)


@method
def get_defining_op(x: Tensor) -> object:
    """The call of a program that gives this value."""
    return _values().defining_operation(x)


@method
def to_sparse_coo(x: Tensor, sparse_dim: int) -> Any:
    """A sparse tensor of the blocks, over all axes but the first `sparse_dim`, that are not all zeros."""
    from oarlock.paddle.sparse._tensor import from_dense

    return from_dense(x, sparse_dim)


@method
def to_sparse_csr(x: Tensor) -> Any:
    """The elements that are not 0, of a matrix or a batch of matrices."""
    return to_sparse_coo(x, x.ndim).to_sparse_csr()
