"""Runs a lowered program over its micro-batches, on weights that stay on the device."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from oarlock.graph import Array, DType, TensorType, dtypes
from oarlock.graph.dtypes import float16, float32, int32, int64
from oarlock.ops import random
from oarlock.paddle._core.call import call, converted, widened
from oarlock.paddle._ipu import _lowering
from oarlock.paddle._ipu._batching import Batching
from oarlock.paddle._ipu._options import UNSET
from oarlock.paddle._ipu._values import Values
from oarlock.paddle._tensor import Tensor, tensor_from_array
from oarlock.paddle.optimizer._state import State
from oarlock.paddle.static._program import Program
from oarlock.paddle.static._scope import Scope
from oarlock.paddle.static._work import Work
from oarlock.passes.constants import split_float64_constants
from oarlock.runtime.execute import fallback
from oarlock.runtime.tensor import state, views
from oarlock.runtime.tensor.dispatch import filled, value_of
from oarlock.runtime.tensor.generator import Generator

_SUM, _MEAN, _NONE = range(3)


class Engine:
    """`host` is the scope that the weights come from, and go back to when something else needs them."""

    def __init__(
        self, program: Program, feeds: Sequence[str], fetches: Sequence[Tensor], host: Scope, live: Values
    ) -> None:
        self._options = options = dict(live.held)
        _lowering.refuse_options(options, eager=live.optimizer is not None)
        self._batching, self._host, self._live = Batching.of(options), host, live
        self._work = Work(program, fetches, options["is_training"])
        _lowering.refuse_program(self._work, options)
        _lowering.refuse_feeds(self._work, feeds)
        declared = {name: program._feeds[name] for name in feeds}
        symbols = _lowering.fixed_sizes(declared, options["micro_batch_size"])
        lowering = _lowering.Lowering(
            self._work, len(fetches), symbols, options, len(declared) == len(program._feeds)
        )
        self._inputs = lowering.source.inputs
        self._graph = lowering.run()
        sized = dict(zip(self._inputs, self._graph.inputs))
        self._feeds = {name: (x, sized[x].type) for name, x in declared.items() if x in sized}
        self._captured = self._work.captured(
            self._inputs, [x for x, _ in self._feeds.values()], lambda _: self._graph
        )
        seed = options["random_seed"]
        self._draw = state.random_key if seed == UNSET else Generator(seed).next_key
        self._replicas: list[Scope] = []
        self._declared = list(program._state().values())

    def _held_as(self, dtype: DType) -> DType:
        return float16 if dtype is float32 and self._options["enable_fp16"] else dtype

    def _copy(self, source: Scope, target: Scope, tensors: Mapping[str, Tensor]) -> None:
        """Gives the target the optimizers' state for its `tensors`, which stand for the source's."""
        for optimizer, pairs in self._work.steps:
            theirs = source._optimizer_states.get(optimizer, {})
            ours = target._optimizer_states.setdefault(optimizer, {})
            for name in (x.name for x, _ in pairs):
                if (found := theirs.get(source._get(name))) is not None:
                    slots = {slot: copy.deepcopy(x) for slot, x in found.tensors.items()}
                    ours[tensors[name]] = State(slots, dict(found.numbers), copy.deepcopy(found.master))

    def load(self) -> None:
        apart = self._options["accumulation_and_replication_reduction_type"] == _NONE
        replicas = [Scope() for _ in range(self._batching.replicas if apart else 1)]
        for scope in replicas:
            for name, declared in self._work.program._state().items():
                own = scope._tensors[name] = copy.deepcopy(self._host._current(declared))
                own._name, own._cell.value = name, value_of(converted(own, self._held_as(own.dtype)))
            self._copy(self._host, scope, scope._tensors)
        self._replicas = replicas
        self._host._borrowers.add(self)

    def store(self) -> None:
        """Writes the first replica's weights, and their optimizers' state, to the host's scope."""
        if self._host._trainer is self:
            with state.isolated(), state.grad_mode(False):
                for name in self._work.changed:
                    target = self._host._get(name)
                    views.write(
                        target, converted(self._replicas[0]._get(name), target.dtype), "weights_to_host"
                    )
                self._copy(self._replicas[0], self._host, self._host._tensors)
                state.synchronize()
            for other in self._host._borrowers - {self}:
                other.unload()
        self._stop_training()

    def unload(self) -> None:
        self._replicas = []
        self._host._borrowers.discard(self)
        self._stop_training()

    def _stop_training(self) -> None:
        if self._host._trainer is self:
            self._host._trainer = None

    def _accepted(self, value: Any) -> list[DType]:
        if value.dtype is int64 or value.dtype is int32:
            return [int32, int64] if self._options["enable_supported_data_type_casting"] else [int32]
        halved = value in self._work.program._halving.inputs or self._held_as(value.dtype) is float16
        return [float16, float32] if halved and value.dtype is float32 else [value.dtype]

    def _micro_batch(self, arrays: Mapping[str, Array], number: int) -> list[Tensor]:
        return [
            converted(tensor_from_array(arrays[name][number, ...]), type.dtype)
            if arrays
            else self._synthetic(type)
            for name, (_, type) in self._feeds.items()
        ]

    def _synthetic(self, type: TensorType) -> Any:
        mode = self._options["synthetic_data_mode"]
        if mode == 1 or type.dtype.kind != "float":
            return filled(0, type)
        return call(
            random.gaussian if mode == 2 else random.uniform,
            *self._draw(),
            shape=type.shape,
            dtype=type.dtype,
        )

    def _arrays(self, feed: Mapping[str, Any]) -> dict[str, Array]:
        arrays = {}
        for name, (value, type) in self._feeds.items() if not self._options["synthetic_data_mode"] else ():
            if name not in feed:
                raise ValueError(f"run: the feed lacks the input {name!r}")
            array = arrays[name] = self._batching.cut(name, feed[name], type, self._accepted(value))
            if array.dtype == np.int64 and (lost := array[array.astype(np.int32) != array]).size:
                raise ValueError(f"the input {name!r} holds {lost[0]}, which does not fit in 32 bits")
        return arrays

    def run(self, feed: Mapping[str, Any]) -> list[Tensor]:
        """Runs on the current device. Call it with gradients off, and outside any trace."""
        if not self._options["compile_engine"]:
            raise RuntimeError("run: this program was compiled with compile_engine off")
        rows = self._short_rows(feed)
        if rows is not None:
            feed = {x: self._batching.padded(feed[x], type) for x, (_, type) in self._feeds.items()}
        arrays, batching = self._arrays(feed), self._batching
        fallback.refuse(split_float64_constants(self._graph)[1].nodes, state.current_device())
        if self._host._trainer is not self:
            self._host._catch_up()
        for declared in self._declared:
            self._host._current(declared)  # it may have been given a new value
        if not self._replicas:
            self.load()
        IpuBackend._note(self)
        learning = self._options["is_training"] and not self._live["runtime_options.enable_eval"]
        per_update, fetched = batching.accumulation * batching.replicas, []
        for first in range(0, batching.total, per_update):
            fetched += self._update(arrays, range(first, first + per_update), learning)
        return [self._joined(pieces, rows) for pieces in zip(*fetched)]

    def _short_rows(self, feed: Mapping[str, Any]) -> int | None:
        """The rows of a request that serving has to fill up, or None if it is to be taken as it is."""
        if self._options["timeout_ms"] <= 0 or not self._feeds.keys() <= feed.keys():
            return None
        return self._batching.short_rows([(feed[name], type) for name, (_, type) in self._feeds.items()])

    def _update(self, arrays: Mapping[str, Array], numbers: range, learning: bool) -> list[list[Tensor]]:
        work, fetched = self._work, []
        totals = [_Total(self._options) for _ in self._replicas]
        for number in numbers:
            state.synchronize()  # so that one plan serves every micro-batch
            replica = number % self._batching.replicas
            own = replica % len(self._replicas)
            # Each replica has statistics of its own, and only the first's are read.
            fed, writes = self._micro_batch(arrays, number), learning and own == replica
            fetches, gradients = self._captured.run(fed, self._replicas[own], self._draw, writes)
            fetched.append(fetches)
            if learning:
                self._host._trainer = self
                totals[own].add(gradients)
        overrides = {"_corrects_bias": False} if self._options["use_no_bias_optimizer"] else {}
        for total, scope in zip(totals, self._replicas) if learning else ():
            work.step(total.result(), scope, **overrides)
        return fetched

    def _joined(self, pieces: Sequence[Tensor], rows: int | None) -> Tensor:
        arrays = [value_of(piece).to_numpy() for piece in pieces]
        if rows is None:
            array = self._batching.join(arrays)
        else:
            _, type = next(iter(self._feeds.values()))
            array = self._batching.trimmed(arrays, type, rows)
        dtype = dtypes.of(array)
        narrow = dtype is int64 and state.current_device().name == "ipu"
        return tensor_from_array(array.astype((int32 if narrow else self._held_as(dtype)).numpy, copy=False))


class _Total:
    """The gradients of one update, combined in float32 or wider."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        mean = options["accumulation_and_replication_reduction_type"] == _MEAN
        self._running = mean and options["mean_accumulation_and_replication_reduction_strategy"] == 0
        self._divides, self._count = mean and not self._running, 0
        self._sums: list[Tensor] = []

    def add(self, gradients: Sequence[Tensor]) -> None:
        wide = [widened(x) for x in gradients]
        self._count = count = self._count + 1
        if count > 1 and self._running:
            wide = [old * ((count - 1) / count) + new / count for old, new in zip(self._sums, wide)]
        elif count > 1:
            wide = [old + new for old, new in zip(self._sums, wide)]
        self._sums = wide

    def result(self) -> list[Tensor]:
        sums, self._sums = self._sums, []
        return [x / self._count for x in sums] if self._divides and self._count > 1 else sums


class IpuBackend:
    """The process's one back end, which holds the weights of every compiled program that has run."""

    _engines: ClassVar[weakref.WeakSet[Engine]] = weakref.WeakSet()
    _latest: ClassVar[Engine | None] = None  # kept, so that its weights outlive its program

    @staticmethod
    def get_instance() -> IpuBackend:
        """The back end."""
        return _backend

    @classmethod
    def _note(cls, engine: Engine) -> None:
        cls._engines.add(engine)
        cls._latest = engine

    def weights_to_host(self) -> None:
        """Writes the trained weights and optimizer state to their scope, from where they can be saved."""
        for engine in list(self._engines):
            engine.store()

    def detach(self) -> None:
        """Waits for the device. The weights stay on it."""
        state.synchronize()

    def reset(self) -> None:
        """Drops the device's weights. The next run starts from the scope's."""
        for engine in self._engines:
            engine.unload()
        IpuBackend._latest = None


_backend = IpuBackend()
