"""Shards tensors, layers and optimizers. The program goes on as if it had the whole tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.distributed import job, pieces
from oarlock.distributed.sharded import Partials, Sharded, resharded
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._parameter import Parameter
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.amp import GradScaler
from oarlock.paddle.distributed.auto_parallel.placement_type import (
    Partial,
    Placement,
    Replicate,
    Shard,
    to_dim_map,
)
from oarlock.paddle.distributed.auto_parallel.process_mesh import BareMesh, ProcessMesh
from oarlock.paddle.distributed.fleet.scaler import distributed_scaler
from oarlock.paddle.nn.layer._state import unsharded
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import clone, to_tensor
from oarlock.runtime.tensor import state
from oarlock.runtime.tensor.dispatch import value_of
from oarlock.sharding.layouts import Layout, Mesh


def _layout(
    name: str, x: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]
) -> tuple[Layout, Partials]:
    """Axes of the mesh that have no placement hold replicas."""
    if not isinstance(x, Tensor) or not isinstance(mesh, BareMesh):
        raise TypeError(f"{name}: needs a Tensor and a ProcessMesh")
    if not isinstance(placements, list | tuple) or not all(isinstance(x, Placement) for x in placements):
        raise TypeError(f"{name}: placements must be a list of Shard, Replicate or Partial")
    if strangers := set(mesh.process_ids) - set(job.ranks()):
        raise ValueError(f"{name}: the mesh has rank {min(strangers)}, but the job has only {job.size()}")
    given = [*placements, *[Replicate()] * mesh.ndim]
    if not all(x.is_replicated() for x in given[mesh.ndim :]):
        raise ValueError(f"{name}: {list(placements)} needs more than the mesh's {mesh.ndim} axes")
    if any(isinstance(p, Shard) and p.get_dim() not in range(-x.ndim, x.ndim) for p in given):
        raise ValueError(f"{name}: {list(placements)} cuts an axis that shape {list(x.shape)} lacks")
    splits = tuple(p.get_dim() % x.ndim if isinstance(p, Shard) else None for p in given[: mesh.ndim])
    partials = tuple(p.reduce_type().value if isinstance(p, Partial) else None for p in given[: mesh.ndim])
    return Layout(mesh._mesh, splits), partials


class DistAttr:
    """For each axis of a tensor, the name of the mesh's axis that cuts it, or None."""

    def __init__(self, mesh: ProcessMesh, sharding_specs: Sequence[str | None]) -> None:
        if not isinstance(mesh, BareMesh) or not isinstance(sharding_specs, list | tuple):
            raise ValueError("DistAttr: needs a ProcessMesh and a list of the names of its axes")
        self.process_mesh, self.sharding_specs = BareMesh(mesh._mesh), list(sharding_specs)
        self.dims_mapping = [-1 if name is None else mesh._axis(name) for name in sharding_specs]


def _noted(name: str, x: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]) -> Tensor:
    """Every rank runs the whole of a static program, so there the placements are only a note."""
    _layout(name, x, mesh, placements)
    result: Any = x if isinstance(x, Parameter) else clone(x)
    names = [None if by < 0 else mesh.dim_names[by] for by in to_dim_map(placements, x.ndim)[0]]
    result._dist_attr = DistAttr(mesh, names)
    return result  # type: ignore[no-any-return]


def in_auto_parallel_align_mode() -> bool:
    """Whether sums are reordered to agree with another mode bit for bit. Oarlock has one mode, so never."""
    return False


def shard_tensor(
    data: Any,
    mesh: ProcessMesh,
    placements: Sequence[Placement],
    dtype: Any = None,
    place: Any = None,
    stop_gradient: bool | None = None,
) -> Tensor:
    """Each rank keeps its piece of `data`, which all give whole.

    A parameter stays one, with its name, and takes the first rank's values, so seeds need not agree.
    """
    if not isinstance(data, Tensor):
        source = to_tensor(data, dtype, place)
    else:
        source = data if dtype is None else data.astype(dtype)
        source = source if place is None else source.to(place)
    layout, partials = _layout("shard_tensor", source, mesh, placements)
    if state.current_program() is not None:
        result: Any = _noted("shard_tensor", source, mesh, placements)
    elif isinstance(data, Parameter):
        with state.isolated(), state.grad_mode(False):
            cut = resharded(source, layout, partials, Mesh.of([1], mesh.process_ids[:1]))
        result = data._with_contents(cut)
    else:
        with state.grad_mode(state.thread.grad_enabled and not (isinstance(data, Tensor) and data.is_leaf)):
            result = resharded(source, layout, partials)
        result._tracked |= isinstance(data, Tensor) and data.is_leaf and data._tracked
    if stop_gradient is not None:
        result.stop_gradient = stop_gradient
    return result  # type: ignore[no-any-return]


def shard_in_place(tensor: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]) -> None:
    """For a parameter or a buffer, which layers and optimizers may hold already."""
    tensor._cell, tensor._view = shard_tensor(tensor, mesh, placements)._cell, None


def dtensor_from_local(local_tensor: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]) -> Tensor:
    """The sharded tensor whose pieces the ranks give, all of one shape. Gradients flow back."""
    layout, partials = _layout("dtensor_from_local", local_tensor, mesh, placements)
    if local_tensor.is_dist():
        raise ValueError("dtensor_from_local: the tensor is sharded already")
    return pieces.joined(local_tensor, layout, partials)  # type: ignore[return-value]


def dtensor_to_local(dist_tensor: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]) -> Tensor:
    """This rank's piece, as a plain tensor. `placements` says how the pieces' gradients fit together.

    That is `Partial()` for a replica that each rank uses on data of its own.
    """
    layout, partials = _layout("dtensor_to_local", dist_tensor, mesh, placements)
    if not dist_tensor.is_dist():
        raise ValueError("dtensor_to_local: needs a sharded tensor")
    return pieces.own_piece(dist_tensor, layout, partials)  # type: ignore[return-value]


def dtensor_from_fn(
    fn: Callable[..., Tensor], mesh: ProcessMesh, placements: Sequence[Placement], *args: Any, **kwargs: Any
) -> Tensor:
    """`shard_tensor` of what the function makes."""
    return shard_tensor(fn(*args, **kwargs), mesh, placements)


def reshard(dist_tensor: Tensor, mesh: ProcessMesh, placements: Sequence[Placement]) -> Tensor:
    """The same value in another layout, or on another mesh. Gradients flow back."""
    if state.current_program() is not None:
        return _noted("reshard", dist_tensor, mesh, placements)
    return resharded(dist_tensor, *_layout("reshard", dist_tensor, mesh, placements))  # type: ignore[return-value]


def unshard_dtensor(dist_tensor: Tensor) -> Tensor:
    """A plain tensor with all the elements."""
    if vars(dist_tensor).pop("_dist_attr", None) is not None:
        return dist_tensor
    if not isinstance(value_of(dist_tensor), Sharded):
        raise ValueError("unshard_dtensor: needs a sharded tensor")
    return unsharded(dist_tensor)


def shard_layer(
    layer: Layer,
    process_mesh: ProcessMesh,
    shard_fn: Callable[[str, Layer, ProcessMesh], None] | None = None,
    input_fn: Callable[[Any, ProcessMesh], Any] | None = None,
    output_fn: Callable[[Any, ProcessMesh], Any] | None = None,
) -> Layer:
    """Lets `shard_fn` shard each sublayer's parameters, and replicates the rest. Shared ones stay shared."""
    if not isinstance(layer, Layer) or not isinstance(process_mesh, ProcessMesh):
        raise ValueError("shard_layer: needs a Layer and a ProcessMesh")
    layers = list(layer.named_sublayers(include_self=True))
    tables = [table for _, x in layers for table in (x._parameters, x._buffers)]
    before = [(table, name, x) for table in tables for name, x in table.items() if x is not None]
    for name, sublayer in layers if shard_fn else ():
        shard_fn(name, sublayer, process_mesh)  # type: ignore[misc]
    replaced = {old: table[name] for table, name, old in before if table.get(name, old) is not old}
    for table in tables:
        for name, x in table.items():
            if x is not None and not (x := replaced.get(x, x)).is_dist():
                shard_in_place(x, process_mesh, [])
            table[name] = x
    if input_fn is not None:
        layer.register_forward_pre_hook(lambda _, inputs: _as_arguments(input_fn(inputs, process_mesh)))
    if output_fn is not None:
        layer.register_forward_post_hook(lambda _, inputs, outputs: output_fn(outputs, process_mesh))
    return layer


def shard_scaler(scaler: GradScaler) -> GradScaler:
    """Makes every rank skip a step in which a gradient overflowed, on whatever stage."""
    return distributed_scaler(scaler)


def _as_arguments(inputs: Any) -> Any:
    return tuple(inputs) if isinstance(inputs, list) else inputs


__getattr__ = attribute_reader(
    __name__,
    **dict.fromkeys(["ShardDataloader", "shard_dataloader"], "distributed.auto_parallel._loader"),
    **dict.fromkeys(["DistModel", "to_static"], "distributed.auto_parallel._dist_model"),
    **dict.fromkeys(
        ["ShardingStage1", "ShardingStage2", "ShardingStage3", "shard_optimizer"],
        "distributed.auto_parallel._sharding_stages",
    ),
    Strategy="distributed.auto_parallel.strategy",
)
