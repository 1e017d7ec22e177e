"""Training a `PipelineLayer`, a micro-batch at a time."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet._strategy import DistributedStrategy, HybridCommunicateGroup
from oarlock.paddle.distributed.fleet.meta_parallel.parallel_layers.pp_layers import PipelineLayer
from oarlock.paddle.distributed.parallel import DataParallel
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.manipulation import stack
from oarlock.runtime.tensor import state

__all__ = ["NoPipelineParallel", "PipelineParallel"]


class NoPipelineParallel(Layer):
    """What `distributed_model` makes of a pipeline of one stage. Several ranks are data-parallel replicas.

    A batch is `accumulate_steps` micro-batches of `micro_batch_size`, as `pipeline_configs` has them.
    It is given as `[inputs, labels]`, or as an iterator of such pairs, one for each micro-batch. Each of the
    two is a tensor to cut along axis 0, a list of its micro-batches, or a tuple or a dict of those.
    """

    def __init__(
        self, layers: PipelineLayer, strategy: DistributedStrategy, hcg: HybridCommunicateGroup | None = None
    ) -> None:
        super().__init__()
        self._layers = layers
        self.micro_batch_size = strategy.pipeline_configs["micro_batch_size"]
        self.accumulate_steps = strategy.pipeline_configs["accumulate_steps"]
        # Not a sublayer, or the state would have each weight twice.
        vars(self)["_replica"] = DataParallel(layers, comm_buffer_size=strategy.fuse_grad_size_in_MB)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._replica(*inputs, **kwargs)

    def _part(self, step: int, data: Any) -> Any:
        size, count, part = self.micro_batch_size, self.accumulate_steps, functools.partial(self._part, step)
        if isinstance(data, tuple):
            return tuple(map(part, data))
        if isinstance(data, dict):
            return {name: part(x) for name, x in data.items()}
        if data is None:
            return None
        if len(data) != (count if isinstance(data, list) else size * count):
            raise ValueError(
                f"a batch of {len(data)} is not accumulate_steps={count} times micro_batch_size={size}"
            )
        return data[step] if isinstance(data, list) else data[step * size : (step + 1) * size]

    def _micro_batches(self, data: Any) -> Iterator[Any]:
        if isinstance(data, list | tuple):
            return (self._part(step, tuple(data)) for step in range(self.accumulate_steps))
        source = iter(data)
        return (next(source) for _ in range(self.accumulate_steps))

    def _loss(self, inputs: Any, labels: Any, index: int) -> Tensor:
        if (function := self._layers._loss_fn[index]) is None:
            raise ValueError("the PipelineLayer needs a loss_fn")
        loss: Tensor = function(self._replica(inputs), labels)
        return loss

    def forward_backward_pipeline(
        self, data: Any, scaler: Any = None, return_micro_batch_loss: bool = False, loss_fn_idx: int = 0
    ) -> Tensor:
        """The mean of the micro-batches' losses, or each one's share of it. Its gradient is accumulated."""
        shares = []
        for step, (inputs, labels) in enumerate(self._micro_batches(data), 1):
            with self._replica.no_sync() if step < self.accumulate_steps else contextlib.nullcontext():
                share = self._loss(inputs, labels, loss_fn_idx) / self.accumulate_steps
                (share if scaler is None else scaler.scale(share)).backward()
            shares.append(share.detach())
        return stack(shares) if return_micro_batch_loss else stack(shares).sum(0)

    def train_batch(
        self, data: Any, optimizer: Any, lr_scheduler: Any = None, scaler: Any = None, loss_fn_idx: int = 0,
        return_micro_batch_loss: bool = False,
    ) -> Tensor:  # fmt: skip
        """`forward_backward_pipeline` in training mode, then a step of the optimizer and of the schedule."""
        self._layers.train()
        loss = self.forward_backward_pipeline(data, scaler, return_micro_batch_loss, loss_fn_idx)
        if scaler is None:
            optimizer.step()
        else:
            scaler.step(optimizer)
            scaler.update()
        optimizer.clear_grad()
        if lr_scheduler is not None:
            lr_scheduler.step()
        return loss

    def eval_batch(self, data: Any, compute_loss: bool = False, loss_fn_idx: int = 0) -> Any:
        """In evaluation mode: the mean loss, or with no `loss_fn` each micro-batch's result."""
        self._layers.eval()
        with state.grad_mode(False):
            if not compute_loss and self._layers._loss_fn[loss_fn_idx] is None:
                return [self._layers(inputs) for inputs, _ in self._micro_batches(data)]
            return stack([self._loss(x, y, loss_fn_idx) for x, y in self._micro_batches(data)]).mean(0)


class PipelineParallel(NoPipelineParallel):
    """The schedule of a pipeline. A `PipelineLayer` has one stage, so the micro-batches run in turn."""

    def __init__(
        self, layers: PipelineLayer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy
    ) -> None:
        super().__init__(layers, strategy, hcg)


__getattr__ = attribute_reader(__name__)
