"""Data parallelism for static programs."""

from __future__ import annotations

from typing import Any

from oarlock.distributed import job
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer
from oarlock.runtime.tensor import state


class ProgramOptimizer(WrappedOptimizer):
    """Makes each program that it trains one replica of the job's.

    The start-up program then gives all ranks the first one's parameters, and steps take the mean gradients.
    """

    def __init__(self, optimizer: Any) -> None:
        super().__init__(optimizer)
        trace: Any = state.current_program()
        self._replicate(trace.owner)

    @staticmethod
    def _replicate(program: Any) -> None:
        program._replicas = job.ranks()

    def backward(self, loss: Tensor, *args: Any, **keywords: Any) -> Any:
        """The optimizer's own."""
        pairs = self._inner_opt.backward(loss, *args, **keywords)
        self._replicate(loss.block.program)
        return pairs

    def minimize(self, loss: Tensor, *args: Any, **keywords: Any) -> Any:
        """The optimizer's own."""
        found = self._inner_opt.minimize(loss, *args, **keywords)
        self._replicate(loss.block.program)
        return found
