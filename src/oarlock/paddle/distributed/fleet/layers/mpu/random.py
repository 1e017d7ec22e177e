"""Random numbers that differ between the ranks that share a layer."""

from __future__ import annotations

import contextlib
import random

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.random_streams import MODEL_PARALLEL_RNG, RNGStatesTracker, tracker
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet import get_hybrid_communicate_group
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.functional._arguments import Sizes
from oarlock.runtime.tensor import generator

__all__ = [
    "MODEL_PARALLEL_RNG", "RNGStatesTracker", "dropout", "get_rng_state_tracker",
    "model_parallel_random_seed",
]  # fmt: skip


def get_rng_state_tracker() -> RNGStatesTracker:
    """The process's named streams, which `recompute` replays along with the default one."""
    return tracker


def model_parallel_random_seed(seed: int | None = None) -> None:
    """Seeds the default stream, and leaves the tracker with one stream that is this rank's own.

    With no seed, the ranks of the model-parallel group agree on a random one.
    """
    groups = get_hybrid_communicate_group()
    rank = groups.get_model_parallel_rank() * groups.get_pipe_parallel_world_size() + groups.get_stage_id()
    if seed is None:
        group = groups.get_model_parallel_group()
        seed = group._peers.broadcast_object(random.getrandbits(31), group.ranks[0])
    tracker.reset()
    tracker.add(MODEL_PARALLEL_RNG, seed + 1 + rank)
    generator.default.manual_seed(seed)


def dropout(
    x: Tensor, p: float = 0.5, axis: Sizes | None = None, rng_name: str | None = None, training: bool = True,
    mode: str = "upscale_in_train", name: str | None = None,
) -> Tensor:  # fmt: skip
    """`nn.functional.dropout`, with the numbers of the tracker's stream `rng_name` if one is named."""
    with contextlib.nullcontext() if rng_name is None else tracker.rng_state(rng_name):
        return F.dropout(x, p, axis, training, mode=mode)


__getattr__ = attribute_reader(__name__)
