"""A model as a list of steps, which a pipeline cuts into stages."""

from __future__ import annotations

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.distributed import job
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.autograd._recompute import recompute
from oarlock.paddle.distributed import fleet
from oarlock.paddle.distributed.communication.group import new_group
from oarlock.paddle.distributed.fleet.base.topology import CommunicateTopology
from oarlock.paddle.distributed.fleet.meta_parallel.parallel_layers._shared_weights import SharedWeights
from oarlock.paddle.nn.layer.container import LayerDict
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor import generator

__all__ = ["LayerDesc", "LocalSharedLayerDesc", "PipelineLayer", "SharedLayerDesc"]

_Step = Callable[..., Any]


class LayerDesc:
    """A layer's class and arguments, so that only the stage that runs it builds it."""

    def __init__(self, layer_func_or_spec: type[Layer], *inputs: Any, **kwargs: Any) -> None:
        if not (isinstance(layer_func_or_spec, type) and issubclass(layer_func_or_spec, Layer)):
            raise TypeError(f"LayerDesc: needs a subclass of Layer, not {layer_func_or_spec!r}")
        self.layer_func, self.inputs, self.kwargs = layer_func_or_spec, inputs, kwargs

    def build_layer(self, **extra_kwargs: Any) -> Layer:
        """A new layer."""
        return self.layer_func(*self.inputs, **self.kwargs | extra_kwargs)

    def __repr__(self) -> str:
        arguments = [*map(repr, self.inputs), *(f"{name}={x!r}" for name, x in self.kwargs.items())]
        return f"{self.layer_func.__name__}({', '.join(arguments)})"


class SharedLayerDesc(LayerDesc):
    """A stage's steps with one `key` share the first one's layer, as `forward_func(layer, x)` if given.

    Each stage builds its own, and those weights that `shared_weight_attr` names are kept equal between them.
    """

    def __init__(
        self, key: str, layer_func: type[Layer], forward_func: _Step | None = None,
        shared_weight_attr: str | Sequence[str] = "weight", *inputs: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        super().__init__(layer_func, *inputs, **kwargs)
        self.layer_name, self.forward_func = key, forward_func
        self.shared_weight_attr = (
            [shared_weight_attr] if isinstance(shared_weight_attr, str) else list(shared_weight_attr)
        )


class LocalSharedLayerDesc(SharedLayerDesc):
    """For steps that share a layer within one stage, which any `SharedLayerDesc` may also do."""


def _name(step: LayerDesc | _Step) -> str:
    named = (
        step.layer_func if isinstance(step, LayerDesc) else type(step) if isinstance(step, Layer) else step
    )
    return getattr(named, "__name__", "")


def _cuts(steps: Sequence[LayerDesc | _Step], count: int, method: str | Sequence[int]) -> list[int]:
    """Where each of that many segments begins, and where the last ends."""
    total = len(steps)
    if count == 1:
        return [0, total]
    if total < count:
        raise ValueError(
            f"PipelineLayer: {total} steps are too few for {count} stages, counting virtual ones"
        )
    if not isinstance(method, str):
        cuts = [*method, total] if len(method) == count else list(method)
        if len(cuts) != count + 1 or cuts != sorted(cuts) or (cuts[0], cuts[-1]) != (0, total):
            raise ValueError(
                f"PipelineLayer: seg_method {method} does not cut {total} steps into {count} parts"
            )
        return cuts
    if method == "uniform":
        size, longer = divmod(total, count)
        return [0, *itertools.accumulate([size] * (count - longer) + [size + 1] * longer)]
    if not method.startswith("layer:"):
        raise ValueError(
            f"PipelineLayer: seg_method must be 'uniform', 'layer:NAME' or a list, not {method!r}"
        )
    pattern = re.compile(method.removeprefix("layer:"), re.IGNORECASE)
    ends = [end for end, step in enumerate(steps, 1) if pattern.search(_name(step))]
    each, rest = divmod(len(ends), count)
    if rest or not each:
        raise ValueError(
            f"PipelineLayer: {len(ends)} steps match {method!r}, which {count} stages cannot share equally,"
            " counting virtual ones"
        )
    return [0, *ends[each - 1 : -1 : each], total]


def _topology(stages: int | None) -> CommunicateTopology:
    """That of `fleet` if it has so many stages, or else replicas of them."""
    if stages is None:
        raise ValueError("PipelineLayer: needs num_stages or topology")
    groups = getattr(fleet.fleet, "_hcg", None)
    if groups is not None and groups.get_pipe_parallel_world_size() == stages > 1:
        return groups.topology()  # type: ignore[no-any-return]
    if stages < 1 or job.size() % stages:
        raise ValueError(f"PipelineLayer: the job's {job.size()} ranks cannot be cut into {stages} stages")
    return CommunicateTopology(["data", "pipe", "model"], [job.size() // stages, stages, 1])


class PipelineLayer(Layer):
    """Runs layers, descriptions of layers and functions in turn. Each takes the last one's result.

    A rank builds only the steps of its own stage. `seg_method` cuts them into equal numbers with "uniform",
    into equal numbers of those whose class matches a pattern with "layer:PATTERN", or at a list of positions.
    With `num_virtual_pipeline_stages`, each stage has that many chunks, which are dealt out in turn.

    However it is cut, a layer is named by its position, and a shared one `shared_layers.KEY`. With
    `recompute_interval`, each run of that many steps keeps only its input for the backward pass.
    """

    def __init__(
        self, layers: Sequence[LayerDesc | _Step], num_stages: int | None = None,
        topology: CommunicateTopology | None = None, loss_fn: _Step | list[_Step] | None = None,
        seg_method: Any = "uniform", recompute_interval: int = 0, recompute_ctx: dict[str, Any] | None = None,
        num_virtual_pipeline_stages: int | None = None, use_cudagraph: bool = False,
        use_dualpipev: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self._topo = topology or _topology(num_stages)
        self._num_stages = stages = self._topo.get_dim("pipe")
        self._is_stage = stages > 1
        if num_stages not in (None, stages):
            raise ValueError(f"PipelineLayer: num_stages is {num_stages}, but the topology has {stages}")
        if stages > 1 and self._topo.world_size() != job.size():
            raise ValueError(f"PipelineLayer: the topology does not have the job's {job.size()} ranks")
        if (chunks := num_virtual_pipeline_stages or 1) < 1 or recompute_interval < 0:
            raise ValueError(
                "PipelineLayer: num_virtual_pipeline_stages and recompute_interval cannot be negative"
            )
        if use_dualpipev:
            raise NotImplementedError(
                "PipelineLayer: Oarlock does not have use_dualpipev: use virtual stages"
            )
        self._stage_id = self._topo.get_coord(job.rank()).pipe if stages > 1 else 0
        self._num_virtual_pipeline_stages = chunks if stages > 1 else 1
        self._loss_fn = loss_fn if isinstance(loss_fn, list) else [loss_fn]
        self._recompute_interval, self.recompute_ctx = recompute_interval, recompute_ctx
        self._layers_desc = list(layers)
        self._num_layers = len(self._layers_desc)
        self.segment_parts = _cuts(self._layers_desc, stages * self._num_virtual_pipeline_stages, seg_method)
        own = [range(*ends) for ends in itertools.pairwise(self.segment_parts)][self._stage_id :: stages]
        self._chunk_starts = [0, *itertools.accumulate(map(len, own))]  # in `run_function`
        self.shared_layers, self.run_function = LayerDict(), []
        seed, _ = generator.default.next_key()
        for position in itertools.chain(*own):
            # Each step has its own numbers, so one seed gives one model however that is cut.
            with generator.default.borrowed((int(seed.number) % 2**32 * 2**20 + position, 0)):
                self.run_function.append(self._built(position, self._layers_desc[position]))
        self._shared_weights = self._find_shared_weights()
        self._synchronize_shared_weights()

    def _built(self, position: int, step: LayerDesc | _Step) -> _Step:
        if isinstance(step, SharedLayerDesc):
            if step.layer_name not in self.shared_layers:
                self.shared_layers[step.layer_name] = step.build_layer()
            shared: Layer = self.shared_layers[step.layer_name]
            return shared if step.forward_func is None else functools.partial(step.forward_func, shared)
        built = step.build_layer() if isinstance(step, LayerDesc) else step
        if isinstance(built, Layer):
            self.add_sublayer(str(position), built)
        elif not callable(built):
            raise TypeError(f"PipelineLayer: step {position} is {step!r}, which cannot be called")
        return built

    def _find_shared_weights(self) -> SharedWeights:
        builders: dict[str, dict[int, SharedLayerDesc]] = {}  # by key and stage
        for position, step in enumerate(self._layers_desc):
            if isinstance(step, SharedLayerDesc):
                builders.setdefault(step.layer_name, {}).setdefault(self.get_stage_from_index(position), step)
        found = SharedWeights()
        for key, steps in builders.items():
            if len({len(step.shared_weight_attr) for step in steps.values()}) > 1:
                raise ValueError(f"PipelineLayer: the stages name different numbers of weights for {key!r}")
            if len(steps) > 1:
                holders = new_group([self._topo.get_rank_from_stage(job.rank(), pipe=n) for n in steps])
                if self._stage_id in steps:
                    found.add(self.shared_layers[key], steps[self._stage_id].shared_weight_attr, holders)
        return found

    def _synchronize_shared_weights(self) -> None:
        self._shared_weights.equalize()

    def allreduce_shared_weight_gradients(self) -> None:
        """Gives each stage's copy of a shared weight the sum of their gradients, as each batch does."""
        self._shared_weights.sum_gradients()

    def get_stage_from_index(self, layer_idx: int) -> int:
        """The stage that runs the step at that position."""
        if layer_idx not in range(self._num_layers):
            raise ValueError(f"get_stage_from_index: there is no step {layer_idx} among {self._num_layers}")
        return (bisect.bisect_right(self.segment_parts, layer_idx) - 1) % self._num_stages

    def get_num_virtual_stages(self) -> int:
        """How many separate runs of steps this rank has."""
        return self._num_virtual_pipeline_stages

    def forward_function(self, start: int, end: int) -> _Step:
        """A function that runs those of this rank's steps. Several arguments reach the first as a tuple."""

        def run(*inputs: Any) -> Any:
            x = inputs[0] if len(inputs) == 1 else inputs
            for step in self.run_function[start:end]:
                x = step(x)
            return x

        return run

    def forward(self, input: Any, chunk_id: int | None = None) -> Any:
        """Runs this rank's steps, or with virtual stages one chunk of them."""
        chunks, interval = self._num_virtual_pipeline_stages, self._recompute_interval
        if (chunk := chunk_id or 0) not in range(chunks) or (chunk_id is None and chunks > 1):
            raise ValueError(f"PipelineLayer: chunk_id must be below {chunks}, not {chunk_id}")
        first, end = self._chunk_starts[chunk : chunk + 2]
        if not interval:
            return self.forward_function(first, end)(input)
        for start in range(first, end, interval):
            input = recompute(self.forward_function(start, min(start + interval, end)), input)
        return input


__getattr__ = attribute_reader(__name__)
