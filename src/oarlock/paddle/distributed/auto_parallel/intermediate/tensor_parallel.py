"""Plans that cut a layer's weights, inputs or outputs along the mesh's axis `mp`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle.distributed.auto_parallel.api import reshard, shard_in_place
from oarlock.paddle.distributed.auto_parallel.placement_type import Placement, Replicate, Shard
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh
from oarlock.paddle.nn.layer.layers import Layer

_Change = Callable[[Any], Any]
_HookMaker = Callable[..., Callable[..., Any]]


def _placed(x: Any, mesh: ProcessMesh, placement: Placement) -> list[Placement]:
    """That placement along `mp`, and along the other axes those that the tensor has."""
    own = dict(zip(x.process_mesh.dim_names, x.placements)) if x.is_dist() else {}
    return [placement if name == "mp" else own.get(name, Replicate()) for name in mesh.dim_names]


def _with(x: Any, mesh: ProcessMesh, placement: Placement) -> Any:
    return reshard(x, mesh, _placed(x, mesh, placement))


def _on_first(change: _Change, given: Any) -> Any:
    return type(given)([change(given[0]), *given[1:]]) if isinstance(given, list | tuple) else change(given)


def _before(layer: Layer, change: _Change) -> None:
    layer.register_forward_pre_hook(lambda _, inputs: _on_first(change, inputs))


def _after(layer: Layer, change: _Change) -> None:
    layer.register_forward_post_hook(lambda _, inputs, outputs: _on_first(change, outputs))


def _cut_weights(layer: Layer, mesh: ProcessMesh, names: Sequence[str] | None, **axes: int) -> None:
    for name, axis in axes.items():
        if (x := layer._parameters.get(name)) is None or (names and name not in names):
            continue
        count = mesh.get_dim_size("mp")
        if axis >= x.ndim or x.shape[axis] % count:
            raise ValueError(f"{count} ranks cannot share axis {axis} of the {name} of shape {list(x.shape)}")
        shard_in_place(x, mesh, _placed(x, mesh, Shard(axis)))


def _swapped(x: Any) -> Any:
    return x.transpose([1, 0, *range(2, x.ndim)])


def _sequence_cut(mesh: ProcessMesh, transposes: bool) -> _Change:
    def cut(x: Any) -> Any:
        x = _swapped(x) if transposes else x
        axis = 0 if transposes else 1
        holds_batch = Shard(axis) in _placed(x, mesh, Replicate())
        return _with(x, mesh, Shard(1 - axis if holds_batch else axis))

    return cut


def _sequence_joined(mesh: ProcessMesh, transposes: bool) -> _Change:
    return lambda x: (_swapped if transposes else lambda y: y)(_with(x, mesh, Replicate()))


class PlanBase:
    """What `parallelize` does to a layer whose name matches."""

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        """The mesh is that of the layer's stage. `shard_param_list` limits the plan to those parameters."""
        raise NotImplementedError


class ColWiseParallel(PlanBase):
    """Cuts the columns of `weight`, and `bias`. With `gather_output`, every rank gets the whole result."""

    def __init__(self, gather_output: bool = False) -> None:
        self.gather_output = gather_output

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        _cut_weights(layer, process_mesh, shard_param_list, weight=1, bias=0)
        if self.gather_output:
            _after(layer, lambda x: _with(x, process_mesh, Replicate()))


class RowWiseParallel(PlanBase):
    """Cuts the rows of `weight`. Unless `is_input_parallel`, it first cuts the input's last axis."""

    def __init__(self, is_input_parallel: bool = True) -> None:
        self.is_input_parallel = is_input_parallel

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        _cut_weights(layer, process_mesh, shard_param_list, weight=0)
        if not self.is_input_parallel:
            _before(layer, lambda x: _with(x, process_mesh, Shard(x.ndim - 1)))


class _Hooking(PlanBase):
    def __init__(self, fn: _HookMaker | None = None) -> None:
        if not callable(fn):
            raise TypeError(f"{type(self).__name__}: needs a function that makes a hook for a mesh")
        self.fn = fn


class PrepareLayerInput(_Hooking):
    """`fn(mesh)` gives a hook to call before the layer."""

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        layer.register_forward_pre_hook(self.fn(process_mesh))


class PrepareLayerOutput(_Hooking):
    """`fn(mesh)` gives a hook to call after the layer."""

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        layer.register_forward_post_hook(self.fn(process_mesh))


class _Transposing(PlanBase):
    def __init__(self, need_transpose: bool = True) -> None:
        self.need_transpose = need_transpose


class SequenceParallelBegin(_Transposing):
    """Cuts the sequence of the layer's result. `need_transpose` first swaps it with the batch."""

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        _after(layer, _sequence_cut(process_mesh, self.need_transpose))


class SequenceParallelEnd(_Transposing):
    """Joins the sequence of the layer's input. `need_transpose` then swaps it with the batch."""

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        _before(layer, _sequence_joined(process_mesh, self.need_transpose))


class SequenceParallelEnable(PlanBase):
    """The layer works on a cut `[sequence, batch, ...]`, amid whole `[batch, sequence, ...]` tensors."""

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        _before(layer, _sequence_cut(process_mesh, True))
        _after(layer, _sequence_joined(process_mesh, True))


class SequenceParallelDisable(_Transposing):
    """The layer works on the whole sequence, amid cut ones. With `need_transpose`, its batch comes first."""

    def apply(self, layer: Layer, process_mesh: ProcessMesh, shard_param_list: Sequence[str] | None) -> None:
        _before(layer, _sequence_joined(process_mesh, self.need_transpose))
        _after(layer, _sequence_cut(process_mesh, self.need_transpose))


__getattr__ = attribute_reader(__name__)
