"""From ids to vectors."""

from __future__ import annotations

from oarlock.graph import dtypes, sizes
from oarlock.ops import elementwise, indexing, movement
from oarlock.paddle._core.arguments import integer, shape_of
from oarlock.paddle._core.call import Scalar, call, converted, widened
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor.linalg import vector_norm
from oarlock.runtime.tensor import state, views

__all__ = ["embedding", "embedding_renorm_", "one_hot"]


def padding_row(padding_idx: int | None, rows: int) -> int | None:
    if padding_idx is not None and not -rows <= padding_idx < rows:
        raise ValueError(f"embedding: padding_idx {padding_idx} is out of range for {rows} rows")
    return None if padding_idx is None else int(padding_idx) % rows


def embedding_renorm_(x: Tensor, weight: Tensor, max_norm: float, norm_type: float = 2.0) -> Tensor:
    """`weight`, after the rows that `x` lists have been shrunk in place to a norm of at most `max_norm`."""
    with state.grad_mode(False):
        rows = call(indexing.embedding, x, weight, padding_idx=None)
        norm = vector_norm(rows, norm_type, -1, keepdim=True)
        rows = call(elementwise.where, norm > max_norm, rows * (max_norm / (norm + 1e-7)), rows)
        views.write(weight, call(indexing.index_put, weight, rows, x, axis=0, accumulate=False), "embedding")
    return weight


def _averaging_gradients(rows: Tensor, ids: Tensor, count: int) -> Tensor:
    """The same rows, but each one's gradient is divided by how often its id occurs."""
    zeros = call(movement.expand, Scalar(0, dtypes.int32), shape=(count, 1))
    uses = call(indexing.index_put, zeros, Scalar(1, dtypes.int32), ids, axis=0, accumulate=True)
    wide = widened(rows)
    fixed = call(elementwise.detach, wide)
    change = call(elementwise.where, fixed.isfinite(), fixed - wide, Scalar(0, wide.dtype))
    return converted(
        fixed - change / converted(call(indexing.gather, uses, ids, axis=0), wide.dtype), rows.dtype
    )


@public
def embedding(
    x: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Tensor:
    """The row of a `[rows, width]` weight for each id. Ids of any shape give `[..., width]`.

    `padding_idx` gives zeros and gets no gradient. With `max_norm`, the rows that are used are first shrunk
    in place. The gradient is dense even if `sparse`. `nn.Embedding` says more.
    """
    count = shape_of("embedding", weight, 2)[0]
    padding_idx = padding_row(padding_idx, count)
    if max_norm:
        embedding_renorm_(x, weight, max_norm, norm_type)
    if sparse:
        vars(weight)["_sparse_rows"] = True  # for Adam's `lazy_mode`
    rows = call(indexing.embedding, x, weight, padding_idx=padding_idx)
    return _averaging_gradients(rows, x, count) if scale_grad_by_freq else rows


@public
def one_hot(x: Tensor, num_classes: int = -1, name: str | None = None) -> Tensor:
    """A float32 vector for each label, with a 1 at that label: `[...]` becomes `[..., num_classes]`.

    With -1 classes, the greatest label is the last.

    >>> F.one_hot(paddle.to_tensor([2, 0]), 3).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    shape_of("one_hot", x)
    if x.dtype.kind == "float":  # in Paddle 2, `label * mask` was still an integer
        x = converted(x, dtypes.int64)
    count = integer("one_hot", "num_classes", num_classes)
    if isinstance(count, int) and count == -1:
        count = integer("one_hot", "num_classes", x.max()) + 1
    if not sizes.maybe_at_most(1, count):
        raise ValueError(f"one_hot: num_classes must be positive, not {count}")
    return call(indexing.one_hot, x, num_classes=count, dtype=dtypes.float32)
