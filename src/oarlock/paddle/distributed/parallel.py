"""Data parallelism: each rank trains a replica on its share of each batch."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import types
import warnings
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any

from oarlock.distributed import averaging, carrying, job
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group, _get_global_group, is_initialized
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.lazy import outstanding
from oarlock.runtime.tensor import state, tape

_Begin = Callable[[Sequence[Tensor]], averaging.Averaging]  # for one backward pass

_serials = itertools.count()
_models: defaultdict[tuple[int, ...], Iterator[int]] = defaultdict(itertools.count)  # numbered in each group

parallel_helper = types.SimpleNamespace(_is_parallel_ctx_initialized=is_initialized)


def init_parallel_env(nccl_config: Any = None) -> Group:
    """Connects to the other ranks, and gives the group of them all."""
    (group := _get_global_group())._peers.require_agreement("init_parallel_env")
    return group


class ParallelEnv:
    """This process's place in the job. As in Paddle, `local_rank` is the rank in the whole job."""

    def __init__(self) -> None:
        self.rank = self.local_rank = job.rank()
        self.world_size = self.nranks = job.size()
        self.device_id = self.dev_id = state.start_up_device.index
        self.device_type = state.start_up_device.name
        self.current_endpoint = os.environ.get("PADDLE_CURRENT_ENDPOINT", "")
        self.trainer_endpoints = os.environ.get("PADDLE_TRAINER_ENDPOINTS", "").split(",")


class _Averager:
    """A forward hook of the wrapped layer, so it lasts as long as that does, not as the wrapper.

    It averages in the first backward pass after a call of the wrapper, and in any later one that goes back
    to such a call. As in Paddle, a step that uses only the inner layer is this rank's own affair.
    """

    def __init__(self) -> None:
        self.paused = False  # by `no_sync`
        self._parameters: Sequence[Tensor] = []
        self._begin: _Begin | None = None
        self._begun: tuple[tape.Reach, averaging.Averaging] | None = None
        self._called_at = -1  # on the tape
        self._awaits_backward = self._has_warned = False
        serial = next(_serials)
        tape.listeners[serial] = tape.watchers[serial] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Averager, ()

    @staticmethod
    def of(layer: Layer) -> _Averager:
        """All the wrappers of a layer share one."""
        for hook in layer._forward_pre_hooks.values():
            if isinstance(found := getattr(hook, "__self__", None), _Averager):
                return found
        layer.register_forward_pre_hook((made := _Averager()).note_call)
        made._parameters = layer.parameters()
        return made

    def note_call(self, layer: Layer, inputs: Any) -> None:
        """The layer may have gained parameters. One that defines `__call__` never gets here."""
        if state.thread.grad_enabled and state.current_trace() is None and not self._awaits_backward:
            self._parameters = layer.parameters()

    @contextlib.contextmanager
    def wrapping(self, layer: Layer, begin: _Begin) -> Iterator[None]:
        self._begin, self._awaits_backward = None if self.paused else begin, True
        yield
        self._parameters, self._called_at = layer.parameters(), tape.now()

    def _averaged(self) -> list[Tensor]:
        return [x for x in _replicated(self._parameters) if x._tracked]

    def _is_reached(self, reach: tape.Reach) -> bool:
        return any(x._tracked for x in _replicated([x for x in self._parameters if id(x) in reach.leaves]))

    def watch(self, reach: tape.Reach, awaited: Container[int]) -> None:
        """Buckets set out during the pass, once it is certain that it will end by averaging."""
        if self._begun is None or self._begun[0] is not reach:
            if self._begin is None or self.paused or not self._awaits_backward or not self._is_reached(reach):
                return
            self._begun = reach, self._begin(self._averaged())
        self._begun[1].advance(awaited)

    def __call__(self, reach: tape.Reach) -> None:
        begun, self._begun = self._begun, None
        if not self._is_reached(reach):
            return
        wrapped, self._awaits_backward = self._awaits_backward or reach.oldest < self._called_at, False
        if self.paused:
            return
        if wrapped and self._begin is not None:
            (begun[1] if begun and begun[0] is reach else self._begin(self._averaged())).finish()
            outstanding.run()  # so that `backward` tells of a rank that has run out of batches
        elif not wrapped and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                "DataParallel: the layer was called without its wrapper, so gradients are not averaged",
                stacklevel=1,
            )


def _replicated(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x for x in tensors if not x.is_dist() and not getattr(x, "is_distributed", False)]


def sync_params_buffers(model: Layer, comm_group: Group | None = None, src_rank: int = 0) -> None:
    """Gives all ranks of the group the parameters and buffers of the first, which `src_rank` must be."""
    group = comm_group or _get_global_group()
    if src_rank != group.ranks[0]:
        raise NotImplementedError(
            f"sync_params_buffers: src_rank must be the group's first, {group.ranks[0]}"
        )
    if group.nranks > 1:
        averaging.equalize(_replicated([*model.parameters(), *model.buffers()]), group._peers)


class DataParallel(Layer):
    """Starts all replicas from the first rank's weights, and averages their gradients in each `backward`.

    Gradients travel during the pass, in buckets of `comm_buffer_size` MiB. The last has
    `last_comm_buffer_size`. Parameters that some ranks leave unused are always allowed for.
    """

    _last_bytes, _label = 1 << 20, "the gradients"  # a pickled wrapper may lack them

    def __init__(
        self,
        layers: Layer,
        strategy: Any = None,
        comm_buffer_size: float = 25,
        last_comm_buffer_size: float = 1,
        find_unused_parameters: bool = False,
        group: Group | None = None,
    ) -> None:
        if not isinstance(layers, Layer):
            raise TypeError(f"DataParallel: needs a Layer, not {type(layers).__name__}")
        super().__init__(f"{layers.full_name()}_data_parallel")
        self._layers, self.group = layers, group or _get_global_group()
        self.find_unused_parameters = find_unused_parameters
        self._bucket_bytes = int(comm_buffer_size * 2**20)
        self._last_bytes = int(last_comm_buffer_size * 2**20)
        self._averager = _Averager.of(layers) if self.group.nranks > 1 else _Averager()
        sync_params_buffers(layers, self.group, self.group.ranks[0])
        if self.group.nranks > 1:
            self._label = f"the gradients of model {next(_models[self.group._ranks])}"
            carrying.peers_for(self.group._ranks, apart=True)  # here, where all ranks are known to be

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The wrapped layer's."""
        if self.group.nranks <= 1 or not state.thread.grad_enabled or state.current_trace() is not None:
            return self._layers(*inputs, **kwargs)
        begin = functools.partial(
            averaging.Averaging,
            ranks=self.group._ranks,
            bucket_bytes=self._bucket_bytes,
            last_bytes=min(self._bucket_bytes, self._last_bytes),
            label=self._label,
        )
        with self._averager.wrapping(self._layers, begin):
            return self._layers(*inputs, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients add up on each rank, and are averaged by the first backward pass after the block."""
        outer, self._averager.paused = self._averager.paused, True
        try:
            yield
        finally:
            self._averager.paused = outer

    def scale_loss(self, loss: Tensor) -> Tensor:
        """The loss itself, since gradients are averaged."""
        return loss

    def apply_collective_grads(self) -> None:
        """Older programs call this after `backward`, which has already averaged the gradients."""

    def state_dict(self, *args: Any, **keywords: Any) -> Any:
        """The wrapped layer's, so that it loads without the wrapper."""
        return self._layers.state_dict(*args, **keywords)

    def sharded_state_dict(self, structured_name_prefix: str = "") -> Any:
        """The wrapped layer's."""
        return self._layers.sharded_state_dict(structured_name_prefix)

    def set_state_dict(self, state_dict: Mapping[str, Any], use_structured_name: bool = True) -> Any:
        """Loads into the wrapped layer."""
        return self._layers.set_state_dict(state_dict, use_structured_name)

    set_dict = load_dict = set_state_dict

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False
    ) -> Any:
        """Loads into the wrapped layer."""
        return self._layers.load_state_dict(state_dict, strict, assign)
