"""Predictors: a model compiled once, for all sizes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.devices import Device
from oarlock.paddle import version
from oarlock.paddle._opset.loaded import LoadedModel
from oarlock.paddle._opset.ragged import with_counts
from oarlock.paddle.inference._config import Config
from oarlock.paddle.inference._handles import Requests, Tensor
from oarlock.paddle.inference._shape_ranges import ShapeRanges
from oarlock.process import cores
from oarlock.runtime.capture.function import Function
from oarlock.runtime.lazy.values import Lazy
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.base import wrap


def _eagerly() -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if state.current_trace() is None else state.isolated()


def _find(handles: Mapping[str, Tensor], name: str, side: str) -> Tensor:
    if name not in handles:
        raise ValueError(f"the model has no {side} named {name!r}, only {', '.join(map(repr, handles))}")
    return handles[name]


class Predictor:
    """Runs one model. Any number of threads may use it, or its clones, at once."""

    def __init__(self, config: Config) -> None:
        if not isinstance(config, Config):
            raise TypeError(f"a predictor needs a Config, not {type(config).__name__}")
        device = config._device or state.current_device()
        with _eagerly(), state.on(device):
            model = LoadedModel(config.prog_file(), config.params_file())
        function = Function(
            lambda inputs, _: with_counts(model.run(inputs)),
            model.free_axes,
            prompt=True,
            tune=config._tuning(),
        )
        path = config.shape_range_info_path()
        ranges = ShapeRanges(os.path.abspath(path)) if path else None
        self._start(model, function, device, config._thread_limit(), ranges)

    def _start(
        self,
        model: LoadedModel,
        function: Function,
        device: Device,
        threads: int | None,
        ranges: ShapeRanges | None,
    ) -> None:
        self._ranges, threads = ranges, threads if threads and threads < cores.thread_count() else None
        self._model, self._function, self._device, self._threads = model, function, device, threads
        self._requests = requests = Requests()
        self._inputs = {declared.name: Tensor(declared, requests) for declared in model.inputs}
        self._outputs = [Tensor(declared, requests, n) for n, declared in enumerate(model.outputs)]

    def get_input_names(self) -> list[str]:
        """The inputs' names, in the model's order."""
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        """The outputs' names, in the model's order."""
        return [handle.name() for handle in self._outputs]

    def get_input_handle(self, name: str) -> Tensor:
        """The handle of that input, which serves for all runs."""
        return _find(self._inputs, name, "input")

    def get_output_handle(self, name: str) -> Tensor:
        """The handle of that output, which serves for all runs."""
        return _find({handle.name(): handle for handle in self._outputs}, name, "output")

    def run(self, inputs: Sequence[Any] | None = None) -> Any:
        """Runs on the handles' values. Given a list of tensors, it runs on those and returns the outputs."""
        handles = self._inputs.values()
        if inputs is not None:
            if len(inputs) != len(handles):
                raise ValueError(
                    f"run: the model takes the inputs {list(self._inputs)}, but got {len(inputs)}"
                )
            for handle, tensor in zip(handles, inputs):
                handle.share_external_data(tensor)
        request, own = self._requests.next_to_run()
        given = []
        for handle in handles:
            given.append(handle._get("call copy_from_cpu on this input", request))
        dispatch = state.thread.dispatch
        if self._threads is None and dispatch.trace is None and dispatch.pending.device is self._device:
            results = self._function(given)
        else:
            results = self._run_apart(given)
        for handle, result in zip(self._outputs, results):
            request.values[handle] = own.values[handle] = handle._latest = result
        if self._ranges is not None:
            both = zip([*handles, *self._outputs], [*given, *results])
            self._ranges.add((handle.name(), value.type.shape) for handle, value in both)
        count = len(self._outputs)
        request.counts = own.counts = self._requests.latest_counts = results[count:]
        return True if inputs is None else [wrap(result) for result in results[:count]]

    def _run_apart(self, given: list[Lazy]) -> list[Lazy]:
        """On its own device and threads, and outside any trace."""
        dispatch, outer_limit = state.thread.dispatch, cores.set_limit(self._threads)
        try:
            if dispatch.trace is None and dispatch.pending.device is self._device:
                return self._function(given)
            with _eagerly(), state.on(self._device):
                return self._function(given)
        finally:
            cores.set_limit(outer_limit)

    def clone(self) -> Predictor:
        """A predictor with handles of its own. It shares the parameters and the compiled code."""
        twin = object.__new__(Predictor)
        twin._start(self._model, self._function, self._device, self._threads, self._ranges)
        return twin

    def try_shrink_memory(self) -> int:
        """The bytes that were freed: none, since a predictor keeps next to no working memory between runs."""
        return 0

    def clear_intermediate_tensor(self) -> None:
        """There are none to clear."""


def create_predictor(config: Config) -> Predictor:
    """Reads the model. It is compiled in the first run."""
    return Predictor(config)


class PredictorPool:
    """A predictor and its clones."""

    def __init__(self, config: Config, size: int = 1) -> None:
        if size < 1:
            raise ValueError(f"PredictorPool: size must be positive, not {size}")
        first = Predictor(config)
        self._predictors = [first, *(first.clone() for _ in range(size - 1))]

    def retrieve(self, idx: int) -> Predictor:
        """The predictor with that number."""
        if not 0 <= idx < len(self._predictors):
            raise ValueError(
                f"retrieve: the pool has {len(self._predictors)} predictors, so there is no number {idx}"
            )
        return self._predictors[idx]


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, as in a build of Paddle that has no TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version


def get_version() -> str:
    """The version of Paddle whose API this is, as Paddle reports it."""
    return f"version: {version.full_version}\n"
