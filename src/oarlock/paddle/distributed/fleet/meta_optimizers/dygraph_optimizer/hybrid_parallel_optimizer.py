"""The optimizer of a hybrid job, and its clipping."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from oarlock.distributed import collectives
from oarlock.graph import dtypes
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.call import converted
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.fleet._strategy import DistributedStrategy
from oarlock.paddle.distributed.fleet._wrapped_optimizer import WrappedOptimizer
from oarlock.paddle.distributed.fleet.base.topology import HybridCommunicateGroup, ParallelMode
from oarlock.paddle.distributed.fleet.meta_optimizers.dygraph_optimizer import dygraph_sharding_optimizer
from oarlock.paddle.distributed.fleet.utils.hybrid_parallel_util import (
    fused_allreduce_gradients,
    fused_allreduce_gradients_with_group,
    replicated,
)
from oarlock.paddle.nn.clip import ClipGradByGlobalNorm, needs_clip, squared_norm
from oarlock.paddle.tensor._pieces import stack
from oarlock.paddle.tensor.creation import zeros
from oarlock.runtime.tensor import state, views


class HybridParallelClipGrad(ClipGradByGlobalNorm):
    """Clips by the norm of the whole model's gradient, of which this rank has some pieces.

    The gradients of data-parallel replicas are equal by now, and a sum over a gradient that is cut over the
    sharding group is already that of the whole.
    """

    def __init__(
        self, clip: ClipGradByGlobalNorm, hcg: HybridCommunicateGroup, split_norm_comm: bool = False,
        timers: Any = None,
    ) -> None:  # fmt: skip
        super().__init__(clip.clip_norm, clip.group_name, clip.auto_skip_clip)
        self._clip, self._hcg = clip, hcg

    def _dygraph_clip(
        self, params_grads: Iterable[tuple[Tensor, Tensor | None]]
    ) -> list[tuple[Tensor, Tensor]]:
        """A rank with nothing to clip takes part too."""
        pairs = [(x, gradient) for x, gradient in params_grads if gradient is not None]
        chosen = [(x, gradient) for x, gradient in pairs if needs_clip(x)]
        cut: list[Tensor] = []
        whole: list[Tensor] = []
        for x, gradient in chosen:
            if getattr(x, "is_firstly_shared", True):  # stages that share a weight count it once
                (cut if getattr(x, "is_distributed", False) else whole).append(gradient)
        with state.grad_mode(False), state.autocast(None):
            sums = [
                squared_norm(some).reshape([1]) if some else zeros([1], "float32") for some in (cut, whole)
            ]
            self._global_norm(*sums)
            self._scale([gradient for _, gradient in chosen], (sums[0] + sums[1]).reshape([]))
        return pairs

    def _global_norm(self, global_norm_var_dist: Tensor, global_norm_var_not_dist: Tensor) -> None:
        """Makes the two sums of squares those of all ranks, in place. Trainers wrap it to log the norm."""
        sums = global_norm_var_dist, global_norm_var_not_dist
        # One dtype on all ranks, whatever their gradients have.
        cut, whole = (converted(x, dtypes.float64) for x in sums)
        own = stack([cut, whole / self._hcg.get_model_parallel_world_size()])
        totals: Any = collectives.all_reduce(own, self._hcg.get_pp_mp_parallel_group().ranks)
        for x, total in zip(sums, totals):
            views.write(x, converted(total, x.dtype), "HybridParallelClipGrad")


class HybridParallelOptimizer(WrappedOptimizer):
    """Combines the gradients of replicas, and then clips and steps as one process would."""

    def __init__(self, optimizer: Any, hcg: HybridCommunicateGroup, strategy: DistributedStrategy) -> None:
        strategy._require_supported()
        choice(
            "mp_configs",
            "sync_mode",
            strategy.hybrid_configs["mp_configs"].sync_mode,
            ("broadcast", "average"),
        )
        # Under data parallelism alone, `DataParallel` averages, and each rank has the whole gradient.
        hybrid = hcg.get_parallel_mode() != ParallelMode.DATA_PARALLEL
        clip_over_ranks(optimizer, hcg)
        shards = hcg.get_sharding_parallel_world_size() > 1
        if shards:  # with `split_param` too: programs expect flat buffers inside the second version
            optimizer = dygraph_sharding_optimizer.DygraphShardingOptimizer(optimizer, hcg)
        super().__init__(optimizer)
        vars(self).update(
            _hcg=hcg,
            _strategy=strategy,
            _sharding_enable=shards,
            _dp_enable=hybrid and not shards and hcg.get_data_parallel_world_size() > 1,
            _sep_enable=hcg.get_sep_parallel_world_size() > 1,
        )

    def _hybrid_sync_grad(self, parameter_list: Sequence[Tensor]) -> None:
        if self._dp_enable or self._sep_enable:
            fused_allreduce_gradients(parameter_list, self._hcg)
        if self._sharding_enable:  # which averages over the data-parallel group too
            self._inner_opt.reduce_gradients(parameter_list, self._hcg)

    def _keep_copies_equal(self) -> None:
        """Ranks that share layers each have a copy of the uncut weights, which equal gradients keep equal.

        Their own gradients differ only if a program gave them different random numbers.
        """
        options, group = self._strategy.hybrid_configs["mp_configs"], self._hcg.get_model_parallel_group()
        if group.nranks == 1 or not (options.sync_param or options.sync_grad or options.sync_moment):
            return
        names, averages = self._strategy.sync_param_name, options.sync_mode == "average"
        copies = [
            x for x in replicated(self._parameter_list)
            if x.trainable and not x.is_distributed and any(name in x.name for name in names)
        ]  # fmt: skip
        for x in copies:
            if x._grad is not None and group.rank and not averages:
                x._grad.scale_(0)  # so that the sum is the first rank's
        fused_allreduce_gradients_with_group(copies, group, scale=None if averages else 1)

    def _step(self, parameters_list: Sequence[Tensor]) -> None:
        """For a trainer that has combined the gradients itself."""
        self._keep_copies_equal()
        self._inner_opt.step()

    def step(self) -> None:
        """Updates the parameters that this rank holds."""
        self._hybrid_sync_grad(self._parameter_list)
        self._step(self._parameter_list)

    def minimize(
        self, loss: Tensor, startup_program: Any = None, parameters: Iterable[Tensor] | None = None,
        no_grad_set: Any = None,
    ) -> Any:  # fmt: skip
        """`step`, for all parameters or for those given."""
        self._hybrid_sync_grad(self._parameter_list)
        self._keep_copies_equal()
        return self._inner_opt.minimize(loss, startup_program, parameters, no_grad_set)


def clip_over_ranks(optimizer: Any, hcg: HybridCommunicateGroup) -> None:
    """Makes its clipping by a global norm count the layers that other ranks hold."""
    optimizer._grad_clip = _over_ranks(optimizer._grad_clip, hcg)
    for group in optimizer._groups:
        if "grad_clip" in group:
            group["grad_clip"] = _over_ranks(group["grad_clip"], hcg)


def _over_ranks(clip: Any, hcg: HybridCommunicateGroup) -> Any:
    return HybridParallelClipGrad(clip, hcg) if isinstance(clip, ClipGradByGlobalNorm) else clip


__getattr__ = attribute_reader(__name__)
