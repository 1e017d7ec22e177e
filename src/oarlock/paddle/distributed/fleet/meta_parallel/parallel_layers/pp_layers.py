"""A model as a list of steps, which a pipeline cuts into stages. There is one stage, which has them all."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.autograd._recompute import recompute
from oarlock.paddle.distributed.fleet._strategy import CommunicateTopology
from oarlock.paddle.nn.layer.container import LayerDict
from oarlock.paddle.nn.layer.layers import Layer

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
    """All steps with one `key` share the first one's layer, as `forward_func(layer, x)` if given."""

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
    """For steps that share a layer within one stage. With one stage, that is any `SharedLayerDesc`."""


class PipelineLayer(Layer):
    """Runs layers, descriptions of layers and functions in turn. Each takes the last one's result.

    A layer is named by its position, and a shared one `shared_layers.KEY`. With `recompute_interval`, each
    run of that many steps keeps only its input for the backward pass. `seg_method` says how to cut the steps
    into stages, so it has nothing to decide.
    """

    def __init__(
        self, layers: Sequence[LayerDesc | _Step], num_stages: int | None = None,
        topology: CommunicateTopology | None = None, loss_fn: _Step | list[_Step] | None = None,
        seg_method: Any = "uniform", recompute_interval: int = 0, recompute_ctx: dict[str, Any] | None = None,
        num_virtual_pipeline_stages: int | None = None, use_cudagraph: bool = False,
        use_dualpipev: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        if topology is not None:
            num_stages = topology.get_dim("pipe")
        if num_stages is None:
            raise ValueError("PipelineLayer: needs num_stages or topology")
        if num_stages != 1 or (num_virtual_pipeline_stages or 1) != 1 or use_dualpipev:
            raise NotImplementedError(
                "PipelineLayer: Oarlock's pipeline has one stage, and no virtual ones. Pass num_stages=1"
            )
        self._topo, self._stage_id, self._num_stages, self._num_virtual_pipeline_stages = topology, 0, 1, 1
        self._loss_fn = loss_fn if isinstance(loss_fn, list) else [loss_fn]
        self._recompute_interval, self.recompute_ctx = recompute_interval, recompute_ctx
        self._layers_desc = list(layers)
        self._num_layers = self._end_pos = len(self._layers_desc)
        self._start_pos, self.segment_parts = 0, [0, self._num_layers]
        self.shared_layers = LayerDict()
        self.run_function = [self._built(position, x) for position, x in enumerate(self._layers_desc)]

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

    def get_stage_from_index(self, layer_idx: int) -> int:
        """The stage that runs the step at that position."""
        if layer_idx not in range(self._num_layers):
            raise ValueError(f"get_stage_from_index: there is no step {layer_idx} among {self._num_layers}")
        return self._stage_id

    def get_num_virtual_stages(self) -> int:
        """How many separate runs of steps this rank has."""
        return self._num_virtual_pipeline_stages

    def forward_function(self, start: int, end: int) -> _Step:
        """A function that runs those steps. Several arguments reach the first as a tuple."""

        def run(*inputs: Any) -> Any:
            x = inputs[0] if len(inputs) == 1 else inputs
            for step in self.run_function[start:end]:
                x = step(x)
            return x

        return run

    def forward(self, input: Any) -> Any:
        count, interval = len(self.run_function), self._recompute_interval
        if not interval:
            return self.forward_function(0, count)(input)
        for start in range(0, count, interval):
            input = recompute(self.forward_function(start, start + interval), input)
        return input


__getattr__ = attribute_reader(__name__)
