"""Context parallelism, in a job of one rank."""

from __future__ import annotations

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet._model_group import checked_group
from oarlock.paddle.tensor.creation import clone


def shard_seq_load_balance(tensor: Tensor, seq_dim: int) -> Tensor:
    """This rank's early and late stretch of the sequence. Those of one rank are its two halves."""
    checked_group("shard_seq_load_balance", None)
    return clone(tensor)


__getattr__ = attribute_reader(__name__)
