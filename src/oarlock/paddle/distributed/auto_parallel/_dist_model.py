"""Whole steps of training, evaluation or prediction. They are eager code, which is compiled as it recurs."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from oarlock.distributed import job
from oarlock.distributed.sharded import Sharded, resharded, whole_on
from oarlock.paddle import amp
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._core.nests import leaves, listed, map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.auto_parallel import _sharding_stages
from oarlock.paddle.distributed.auto_parallel.api import shard_scaler
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh
from oarlock.paddle.distributed.auto_parallel.strategy import Strategy
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import to_tensor
from oarlock.paddle.tensor.random import seed
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.layouts import Mesh

_SCALING = (
    "init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf",
    "use_dynamic_loss_scaling",
)  # fmt: skip


def meshes_of(layer: Layer) -> list[ProcessMesh]:
    """Those of its stages."""
    parameters: list[Any] = layer.parameters()
    return list(dict.fromkeys(x.process_mesh for x in parameters if x.is_dist()))


def _fields(arguments: Sequence[Any]) -> list[Any]:
    flat = (x for given in arguments for x in (given if isinstance(given, list | tuple) else [given]))
    return [to_tensor(x) if isinstance(x, np.ndarray) else x for x in flat]


def _ways(x: Any) -> int:
    value = value_of(x) if isinstance(x, Tensor) else None
    return value.layout.ways(0) if isinstance(value, Sharded) else 1


def _micro_batches(fields: list[Any], count: int, size: int) -> list[list[Any]]:
    """Each takes a stretch of every rank's share, so nothing is sent. A `size` of 1 is Paddle's default."""
    if count == 1:
        return [fields]
    ways = max(map(_ways, fields))

    def parts(x: Any) -> Any:
        if not isinstance(x, Tensor) or not x.ndim:
            return [x] * count
        rows, *rest = x.shape
        if rows % (ways * count) or size not in (1, rows // count, rows // count // ways):
            raise ValueError(
                f"a batch of {rows} on {ways} ranks does not make {count} equal micro-batches of {size}"
            )
        grid: Any = x.reshape([ways, count, rows // ways // count, *rest])
        return [grid[:, n].reshape([rows // count, *rest]) for n in range(count)]

    return [list(one) for one in zip(*map(parts, fields))]


class DistModel:
    """Calling it runs one step, in the mode that `train`, `eval` or `predict` chose.

    The arguments are the inputs and then, unless it predicts, the label or a list of labels. All ranks get
    the loss as an array, or else the outputs under `out0`, `out1` and so on.
    """

    def __init__(
        self,
        layer: Layer,
        loader: Any = None,
        loss: Callable[..., Any] | None = None,
        optimizer: Any = None,
        strategy: Strategy | None = None,
        metrics: Any = None,
        input_spec: Sequence[Sequence[Any]] | None = None,
    ) -> None:
        if not isinstance(layer, Layer) or not isinstance(strategy, Strategy | None):
            raise TypeError("DistModel: needs a Layer, and a Strategy or None")
        self._strategy = strategy = strategy or Strategy()
        strategy._require_honoured()
        self._layer, self._loss, self._metrics = layer, loss, listed(metrics)
        self._input_count = None if input_spec is None else len(input_spec[0])
        self._meshes, self._steps = meshes_of(layer), 0
        ranks = sorted({rank for mesh in self._meshes for rank in mesh.process_ids}) or job.ranks()
        self._everywhere = whole_on(Mesh.of([len(ranks)], ranks))
        if strategy.seed is not None:
            seed(strategy.seed)
        self._prepare_pipeline(strategy.pipeline)
        self._prepare_precision(strategy.amp, optimizer)
        self._optimizer = optimizer and self._sharded(strategy.sharding, optimizer)
        self._set_mode("predict" if loss is None else "eval" if optimizer is None else "train")

    def _prepare_pipeline(self, switches: Any) -> None:
        self._micro_count, self._micro_size, self._in_flight = 1, 1, 1
        if switches.enable:
            choice("Strategy", "pipeline.schedule_mode", switches.schedule_mode, ("1F1B", "FThenB"))
            stages = max(len(self._meshes), 1)
            if switches.pp_degree not in (1, stages):
                raise ValueError(
                    f"Strategy: pipeline.pp_degree is {switches.pp_degree}, but the model has {stages}"
                )
            self._micro_count, self._micro_size = switches.accumulate_steps, switches.micro_batch_size
            self._in_flight = stages if switches.schedule_mode == "1F1B" else self._micro_count

    def _prepare_precision(self, switches: Any, optimizer: Any) -> None:
        self._casting: Callable[[], Any] = contextlib.nullcontext
        self._scaler = amp.GradScaler(enable=False)
        if switches.enable:
            both = {"level": switches.level.upper(), "dtype": switches.dtype}
            lists = {
                key: switches.get(key) for key in ("custom_white_list", "custom_black_list", "use_promote")
            }
            self._casting = functools.partial(amp.auto_cast, **both, **lists)
            amp.decorate(self._layer, optimizer, **both, master_grad=switches.use_master_grad)
            if switches.dtype == "float16":
                self._scaler = shard_scaler(amp.GradScaler(**{key: switches.get(key) for key in _SCALING}))

    def _sharded(self, switches: Any, optimizer: Any) -> Any:
        if not switches.enable:
            is_sharded = optimizer._place_state is not None
            return optimizer if is_sharded else _sharding_stages.shard_optimizer(optimizer)
        choice("Strategy", "sharding.stage", switches.stage, (1, 2, 3))
        mesh = self._meshes[0] if self._meshes else ProcessMesh(job.ranks(), ["dp"])
        axis = "dp" if "dp" in mesh.dim_names else mesh.dim_names[0]
        if switches.degree not in (-1, Strategy().sharding.degree, count := mesh.get_dim_size(axis)):
            raise ValueError(
                f"Strategy: sharding.degree is {switches.degree}, but the axis {axis!r} has {count} ranks"
            )
        stage = getattr(_sharding_stages, f"ShardingStage{switches.stage}")
        return _sharding_stages.shard_optimizer(optimizer, stage(axis, mesh))

    def _set_mode(self, mode: str) -> None:
        if mode != "predict" and (self._loss is None or (mode == "train" and self._optimizer is None)):
            raise ValueError(f"{mode}: needs a loss{' and an optimizer' * (mode == 'train')}")
        self._mode = mode
        self._layer.train() if mode == "train" else self._layer.eval()

    def train(self) -> None:
        """Each call then makes a step of the optimizer."""
        self._set_mode("train")

    def eval(self) -> None:
        """Each call then only gives the loss."""
        self._set_mode("eval")

    def predict(self) -> None:
        """Each call then gives the outputs."""
        self._set_mode("predict")

    def _shared(self, x: Any) -> Any:
        """A plain tensor on every rank."""
        if not isinstance(x, Tensor) or not x.is_dist():
            return x
        whole: Any = value_of(resharded(x.detach(), self._everywhere))
        return wrap(whole.piece or whole)

    def _result(self, x: Any) -> Any:
        return x.numpy() if isinstance(x := self._shared(x), Tensor) and self._strategy.return_numpy else x

    def __call__(self, *args: Any) -> Any:
        given = _fields(args)
        with state.grad_mode(self._mode == "train"):
            if self._mode == "predict":
                with self._casting():
                    outputs = leaves(self._layer(*given))
                return {f"out{n}": self._result(x) for n, x in enumerate(outputs)}
            count = len(given) - len(_fields(args[-1:])) if self._input_count is None else self._input_count
            return self._result(self._step(given, count))

    def _loss_of(self, inputs: list[Any], labels: list[Any]) -> Any:
        assert self._loss is not None
        with self._casting():
            both = [*listed(self._layer(*inputs)), *labels]
            first, *others = listed(self._loss(*both))
        for metric in self._metrics if self._mode == "eval" else ():
            computed = metric.compute(*map(self._shared, both))
            metric.update(*map_leaves(lambda x: x.numpy() if isinstance(x, Tensor) else x, listed(computed)))
        return sum(others, first)

    def _step(self, fields: list[Any], inputs: int) -> Any:
        """The mean loss. All ranks go through the micro-batches in one order, each for its stage's work."""
        merge, trains = self._strategy.gradient_merge, self._mode == "train"
        merged = merge.k_steps if merge.enable else 1
        count = self._micro_count if trains else 1  # the last batch of an evaluation may have any size
        divisor = count * (merged if merge.avg else 1)
        losses = []
        waiting: collections.deque[Any] = collections.deque()
        for number, batch in enumerate(_micro_batches(fields, count, self._micro_size), 1):
            loss = self._loss_of(batch[:inputs], batch[inputs:])
            losses.append(loss.detach())
            waiting += [loss] if trains else []
            while len(waiting) >= (self._in_flight if number < count else 1):
                self._scaler.scale(waiting.popleft() / divisor).backward()
        self._steps += trains
        if trains and self._steps % merged == 0:
            self._scaler.step(self._optimizer)
            self._scaler.update()
            self._optimizer.clear_grad()
        return sum(losses[1:], losses[0]) / len(losses)

    def state_dict(self, mode: str = "all", split_fusion: bool = True) -> dict[str, Any]:
        """The layer's tensors (`param`), the optimizer's (`opt`) or `all`. None of them is ever fused."""
        choice("state_dict", "mode", mode, ("all", "param", "opt"))
        weights = {} if mode == "opt" else dict(self._layer.state_dict())
        return weights | (self._optimizer.state_dict() if self._optimizer and mode != "param" else {})

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Restores what `state_dict` gave, in any of its modes."""
        own = self._layer.state_dict()
        if weights := {key: x for key, x in state_dict.items() if key in own}:
            self._layer.set_state_dict(weights)
        if others := {key: x for key, x in state_dict.items() if key not in own}:
            if self._optimizer is None:
                raise ValueError(f"set_state_dict: the layer has no {min(others)}, and there is no optimizer")
            self._optimizer.set_state_dict(others)


def to_static(
    layer: Layer,
    loader: Any = None,
    loss: Callable[..., Any] | None = None,
    optimizer: Any = None,
    strategy: Strategy | None = None,
    input_spec: Sequence[Sequence[Any]] | None = None,
) -> DistModel:
    """A `DistModel`. It needs no sample from `loader`, and `input_spec` only counts the inputs."""
    return DistModel(layer, loader, loss, optimizer, strategy, input_spec=input_spec)
