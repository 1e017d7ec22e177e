"""`recompute`, and the parts that programs build their own of."""

from __future__ import annotations

import contextlib
import random
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import listed
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.autograd._recompute import recompute, recompute_sequential
from oarlock.paddle.distributed.fleet.layers.mpu.random import get_rng_state_tracker
from oarlock.paddle.tensor.random import get_rng_state, set_rng_state

__all__ = ["check_recompute_necessary", "recompute", "recompute_sequential", "switch_rng_state_tracker"]


def check_recompute_necessary(inputs: Iterable[Any]) -> None:
    """Warns if there are tensors among the inputs, and none of them wants a gradient."""
    tensors = [x for given in inputs for x in listed(given) if isinstance(x, Tensor)]
    if tensors and all(x.stop_gradient for x in tensors):
        warnings.warn("recompute: no input needs a gradient, so it may save nothing", stacklevel=2)


@contextlib.contextmanager
def switch_rng_state_tracker(
    rng_state: Any, tracker: Any, numpy_state: Any, random_state: Any
) -> Iterator[None]:
    """Inside, random numbers come from these states of Paddle, its named streams, NumPy and Python."""
    streams = get_rng_state_tracker()
    sources: list[tuple[Any, Any, Any]] = [
        (get_rng_state, set_rng_state, rng_state),
        (streams.get_states_tracker, streams.set_states_tracker, tracker),
        (np.random.get_state, np.random.set_state, numpy_state),
        (random.getstate, random.setstate, random_state),
    ]
    with contextlib.ExitStack() as stack:
        for read, write, state in sources:
            stack.callback(write, read())
            write(state)
        yield


__getattr__ = attribute_reader(__name__)
