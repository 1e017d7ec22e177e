"""Training a `PipelineLayer`, a micro-batch at a time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from oarlock.distributed import schedules
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet import get_hybrid_communicate_group
from oarlock.paddle.distributed.fleet._strategy import DistributedStrategy
from oarlock.paddle.distributed.fleet.base.topology import HybridCommunicateGroup, ParallelMode
from oarlock.paddle.distributed.fleet.meta_parallel._mailbox import Mailbox
from oarlock.paddle.distributed.fleet.meta_parallel._micro_batches import (
    PipelineDatasetPreprocessor,
    micro_batches,
)
from oarlock.paddle.distributed.fleet.meta_parallel._stage import Stage
from oarlock.paddle.distributed.fleet.meta_parallel.meta_parallel_base import MetaParallelBase
from oarlock.paddle.distributed.fleet.meta_parallel.parallel_layers.pp_layers import PipelineLayer
from oarlock.paddle.distributed.parallel import DataParallel
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor._pieces import stack
from oarlock.runtime.tensor import state

__all__ = [
    "NoPipelineParallel", "PipelineDatasetPreprocessor", "PipelineParallel", "PipelineParallelWithInterleave",
    "PipelineParallelWithInterleaveFthenB",
]  # fmt: skip

_Schedule = Callable[[int, int, int, int], list[schedules.Action]]
_SCHEDULES: dict[str, _Schedule] = {
    "1F1B": schedules.one_forward_one_backward,
    "VPP": schedules.one_forward_one_backward,
    "FThenB": schedules.forward_then_backward,
    "F-then-B": schedules.forward_then_backward,
}


class PipelineParallel(MetaParallelBase):
    """Runs a `PipelineLayer`'s stages together. Every stage makes the same calls, and gets the same loss.

    A batch is `accumulate_steps` micro-batches of `micro_batch_size`, as `pipeline_configs` has them.
    It is given as `[inputs, labels]`, or as an iterator of such pairs, one for each micro-batch. Each of the
    two is a tensor to cut along axis 0, a list of its micro-batches, or a tuple or a dict of those.
    Only the first stage reads the inputs, and only the last the labels.
    """

    _layers: PipelineLayer
    num_stages: int
    stage_id: int
    _dp_comm_overlap = _sharding_comm_overlap = False  # replicas exchange their gradients in the optimizer

    # As in Paddle, the keys begin with `_layers.`.
    state_dict, sharded_state_dict = Layer.state_dict, Layer.sharded_state_dict
    set_state_dict = set_dict = load_dict = Layer.set_state_dict

    def __init__(
        self, layers: PipelineLayer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy
    ) -> None:
        if not isinstance(layers, PipelineLayer):
            raise TypeError(f"{type(self).__name__}: needs a PipelineLayer, not {type(layers).__name__}")
        pipe = hcg.get_pipe_parallel_group()
        options, configs = strategy.hybrid_configs["pp_configs"], strategy.pipeline_configs
        pipe._peers.require_agreement(
            f"a pipeline of {layers._num_stages} stages that is cut at {layers.segment_parts},"
            f" with schedule_mode={configs['schedule_mode']}"
        )
        if layers._num_stages != pipe.nranks:
            raise ValueError(
                f"the PipelineLayer has {layers._num_stages} stages, but pp_degree is {pipe.nranks}"
            )
        if configs["schedule_mode"] not in _SCHEDULES:
            raise ValueError(
                f"schedule_mode must be one of {list(_SCHEDULES)}, not {configs['schedule_mode']!r}"
            )
        if options.use_dualpipev:
            raise NotImplementedError("Oarlock does not have use_dualpipev: use virtual stages")
        super().__init__(layers, hcg, strategy)
        self.micro_batch_size, self.accumulate_steps = (
            configs["micro_batch_size"],
            configs["accumulate_steps"],
        )
        self.pp_group, self.num_stages, self.stage_id = pipe, pipe.nranks, pipe.rank
        self._schedule, self._delay_scale_loss = (
            _SCHEDULES[configs["schedule_mode"]],
            options.delay_scale_loss,
        )
        # Not a sublayer, or the state would have each weight twice. In other modes the optimizer averages.
        averages = hcg.get_parallel_mode() == ParallelMode.DATA_PARALLEL
        vars(self)["_replica"] = (
            DataParallel(layers, comm_buffer_size=strategy.fuse_grad_size_in_MB) if averages else None
        )
        layers._synchronize_shared_weights()
        layers._shared_weights.compare_keys(layers)

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return (self._layers if self._replica is None else self._replica)(*inputs, **kwargs)

    def is_pipeline_first_stage(self, ignore_virtual: bool = False) -> bool:
        """Whether this rank reads the inputs."""
        return self.stage_id == 0

    def is_pipeline_last_stage(self, ignore_virtual: bool = False) -> bool:
        """Whether this rank computes the loss."""
        return self.stage_id == self.num_stages - 1

    def _prepare_training(self, data: Any, optimizer: Any, lr_scheduler: Any) -> Any:
        if self._replica is None and not hasattr(optimizer, "_hcg"):
            raise TypeError("a hybrid job needs the optimizer that fleet.distributed_optimizer gives")
        self._layers.train()
        return data

    def _agreed_batch(self, data: Any, task: str, loss_fn_idx: int | None) -> list[list[Any]]:
        """The inputs and labels that this stage needs. What is wrong on one stage is raised on all."""
        count, found = self.accumulate_steps, []
        scores = self.is_pipeline_last_stage() and loss_fn_idx is not None

        def cut() -> str:
            if count < 1 or self.micro_batch_size < 1:
                raise ValueError("accumulate_steps and micro_batch_size must be at least 1")
            if scores and self._layers._loss_fn[loss_fn_idx or 0] is None:
                raise ValueError("the PipelineLayer needs a loss_fn")
            found.extend(micro_batches(data, count, self.micro_batch_size, (self.stage_id == 0, scores)))
            return f"{task} with accumulate_steps={count}"

        if len(set(tasks := self.pp_group._peers.together(cut))) > 1:
            raise RuntimeError(f"the stages of the pipeline disagree: they are in {', '.join(tasks)}")
        return found

    def _carry_out(
        self, schedule: _Schedule, mailbox: Mailbox, inputs: list[Any], finish: Callable[[int, Any], Any]
    ) -> None:
        chunks, count = self._layers.get_num_virtual_stages(), self.accumulate_steps
        actions = schedule(self.stage_id, self.num_stages, chunks, count)

        def run(chunk: int, x: Any) -> Any:
            return self.forward(x) if chunks == 1 else self.forward(x, chunk_id=chunk)

        stage = Stage(mailbox, self.num_stages, chunks, inputs, run, finish)
        with contextlib.nullcontext() if self._replica is None else self._replica.no_sync():
            stage.carry_out(actions[:-2])
        stage.carry_out(actions[-2:])  # with one stage, both passes of the last micro-batch

    def _losses(
        self, data: Any, loss_fn_idx: int, schedule: _Schedule, objective: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Of the micro-batches, on every stage."""
        task = "eval_batch" if schedule is schedules.forward_only else "train_batch"
        inputs, labels = self._agreed_batch(data, task, loss_fn_idx)
        mailbox, losses, function = Mailbox(self.pp_group), [], self._layers._loss_fn[loss_fn_idx]

        def finish(micro_batch: int, y: Any) -> Tensor:
            if not isinstance(loss := function(y, labels[micro_batch]), Tensor):  # type: ignore[misc]
                raise TypeError(f"a pipeline's loss_fn must give a Tensor, not {type(loss).__name__}")
            losses.append(loss.detach())
            return objective(loss)

        with self._layers._shared_weights.in_use(schedule is not schedules.forward_only):
            self._carry_out(schedule, mailbox, inputs, finish)
            if self.is_pipeline_last_stage():
                found: Tensor = stack(losses)
                for stage in range(self.stage_id):
                    mailbox.send(stage, "losses", found)
            else:
                found = mailbox.take(self.num_stages - 1, "losses")
            mailbox.finish()
        return found

    def _accumulate(self, data: Any, scaler: Any, loss_fn_idx: int, divides: bool, each: bool) -> Tensor:
        def objective(loss: Tensor) -> Tensor:
            share = loss / self.accumulate_steps if divides else loss
            return share if scaler is None else scaler.scale(share)

        losses = self._losses(data, loss_fn_idx, self._schedule, objective)
        shares: Tensor = losses if self._delay_scale_loss else losses / self.accumulate_steps
        return shares if each else losses.mean(0)

    def forward_backward_pipeline(
        self, data: Any, scaler: Any = None, static_scheduler: bool = False,
        return_micro_batch_loss: bool = False, loss_fn_idx: int = 0,
    ) -> Tensor:  # fmt: skip
        """The mean of the micro-batches' losses, or each one's share of it. Its gradient is accumulated.

        With `delay_scale_loss`, the gradient is that of their sum, and the shares are not divided either.
        """
        if static_scheduler:
            raise NotImplementedError("forward_backward_pipeline: Oarlock does not have static_scheduler")
        return self._accumulate(
            data, scaler, loss_fn_idx, not self._delay_scale_loss, return_micro_batch_loss
        )

    def train_batch(
        self, data: Any, optimizer: Any, lr_scheduler: Any = None, scaler: Any = None, loss_fn_idx: int = 0,
        return_micro_batch_loss: bool = False,
    ) -> Tensor:  # fmt: skip
        """`forward_backward_pipeline` in training mode, then a step of the optimizer and of the schedule."""
        data = self._prepare_training(data, optimizer, lr_scheduler)
        loss = self._accumulate(data, scaler, loss_fn_idx, True, return_micro_batch_loss)
        if scaler is None:
            optimizer.step()
        else:
            scaler.step(optimizer)
            scaler.update()
        optimizer.clear_grad()
        self._layers._synchronize_shared_weights()
        if lr_scheduler is not None:
            lr_scheduler.step()
        return loss

    def eval_batch(
        self, data: Any, compute_loss: bool = False, loss_fn_idx: int = 0, return_host_tensor: bool = False
    ) -> Any:
        """In evaluation mode: the mean loss, or else a list that on the last stage has each result."""
        self._layers.eval()
        with state.grad_mode(False):
            if compute_loss:
                return self._losses(data, loss_fn_idx, schedules.forward_only, lambda loss: loss).mean(0)
            inputs, _ = self._agreed_batch(data, "eval_batch without a loss", None)
            mailbox, results = Mailbox(self.pp_group), []

            def finish(micro_batch: int, y: Any) -> None:
                results.append(map_leaves(_on_host, y) if return_host_tensor else y)

            with self._layers._shared_weights.in_use(False):
                self._carry_out(schedules.forward_only, mailbox, inputs, finish)
                mailbox.finish()
            return results


def _on_host(leaf: Any) -> Any:
    return leaf.cpu() if isinstance(leaf, Tensor) else leaf


class PipelineParallelWithInterleave(PipelineParallel):
    """The same as its base, which interleaves any `PipelineLayer` that has virtual stages."""


class PipelineParallelWithInterleaveFthenB(PipelineParallelWithInterleave):
    """Makes all forward passes before any backward pass, whatever the `schedule_mode`."""

    def __init__(
        self, layers: PipelineLayer, hcg: HybridCommunicateGroup, strategy: DistributedStrategy
    ) -> None:
        super().__init__(layers, hcg, strategy)
        self._schedule = schedules.forward_then_backward


class NoPipelineParallel(PipelineParallel):
    """What `distributed_model` makes of a pipeline of one stage, whose micro-batches run in turn."""

    def __init__(
        self, layers: PipelineLayer, strategy: DistributedStrategy, hcg: HybridCommunicateGroup | None = None
    ) -> None:
        super().__init__(layers, hcg or get_hybrid_communicate_group(), strategy)
        self._schedule = schedules.one_forward_one_backward

    def forward_backward_pipeline(  # type: ignore[override]
        self, data: Any, scaler: Any = None, return_micro_batch_loss: bool = False, loss_fn_idx: int = 0
    ) -> Tensor:
        """As that of `PipelineParallel`."""
        return super().forward_backward_pipeline(data, scaler, False, return_micro_batch_loss, loss_fn_idx)

    def eval_batch(
        self, data: Any, compute_loss: bool = False, loss_fn_idx: int = 0, return_host_tensor: bool = False
    ) -> Any:
        """In evaluation mode: the mean loss, or with no `loss_fn` each micro-batch's result."""
        compute_loss = compute_loss or self._layers._loss_fn[loss_fn_idx] is not None
        return super().eval_batch(data, compute_loss, loss_fn_idx, return_host_tensor)


__getattr__ = attribute_reader(__name__)
