"""Drawing a language model's next token from the likeliest ones."""

from __future__ import annotations

from oarlock.graph import dtypes
from oarlock.ops import random
from oarlock.paddle._core.arguments import Name, choice, integers, shape_of
from oarlock.paddle._core.call import converted, reshaped
from oarlock.paddle._core.publish import api
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.creation import positions
from oarlock.paddle.tensor.random import draw
from oarlock.paddle.tensor.search import searchsorted, topk


@api()
def top_p_sampling(
    x: Tensor, ps: Tensor, threshold: Tensor | None = None, topp_seed: Tensor | None = None, seed: int = -1,
    k: int = 0, mode: str = "truncated", return_top: bool = False, name: Name = None,
) -> tuple[Tensor, ...]:  # fmt: skip
    """For each row of probabilities, one drawn from the fewest that add up to its `ps`, and its index.

    "truncated" cuts the last of those down to fit. One below the row's `threshold` is drawn only if it is the
    greatest. `topp_seed` has a seed for each row. `return_top` adds the results of `topk`.
    """
    choice("top_p_sampling", "mode", mode, ("truncated", "non-truncated"))
    count, size = shape_of("top_p_sampling", x, 2)
    ordered, order = topk(converted(x, dtypes.float32), size)
    if threshold is not None:
        ordered = ordered.masked_fill((ordered < reshaped(threshold, count, 1)) & (positions(size) > 0), 0)
    totals = ordered.cumsum(1)
    mass = converted(reshaped(ps, count, 1), dtypes.float32).minimum(totals[:, -1:])
    if mode == "non-truncated":
        mass = totals.take_along_axis(searchsorted(totals, mass), 1)
    # For `draw`, the seed that means none is 0 and not -1.
    if topp_seed is None:
        chances = draw(random.uniform, [count, 1], dtypes.float32, seed + 1)
    else:
        seeds = integers("top_p_sampling", "topp_seed", topp_seed)
        chances = stack([draw(random.uniform, [1], dtypes.float32, own + 1) for own in seeds])
    indices = order.take_along_axis(searchsorted(totals, chances * mass), 1)
    return x.take_along_axis(indices, 1), indices, *(topk(x, k) if return_top else ())
