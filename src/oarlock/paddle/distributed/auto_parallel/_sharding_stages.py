"""Shards an optimizer's state, the gradients and the parameters along one axis of a mesh."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from oarlock.distributed import zero
from oarlock.distributed.portions import Portion
from oarlock.distributed.sharded import Sharded
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh, get_mesh
from oarlock.paddle.optimizer.optimizer import Optimizer
from oarlock.runtime.tensor.dispatch import value_of


class _ShardingStage:
    _stage: int

    def __init__(self, sharding_mesh_dim: int | str, mesh: ProcessMesh | None = None) -> None:
        if not isinstance(sharding_mesh_dim, int | str):
            raise TypeError(
                f"{type(self).__name__}: give the mesh's axis, by name or number, and then the mesh"
            )
        self._sharding_mesh_dim, self._mesh = sharding_mesh_dim, mesh

    def _axes(self, parameters: Iterable[Tensor]) -> dict[Tensor, zero.Axis]:
        """In each parameter's own mesh. One that the program has cut along that axis is left as it is."""
        title, given, name = type(self).__name__, self._mesh or get_mesh(), self._sharding_mesh_dim
        if isinstance(name, int) and given is not None and name in range(-given.ndim, given.ndim):
            name = given.dim_names[name]
        found = {}
        for parameter in parameters:
            value = value_of(parameter)
            if isinstance(value, Portion):
                mesh, splits = value.layout.mesh, value.home.layout(value.layout).splits
            elif isinstance(value, Sharded):
                mesh, splits = value.layout.mesh, value.layout.splits
            elif given is not None:
                mesh, splits = given._mesh, (None,) * given.ndim
            else:
                raise ValueError(f"{title}: {parameter.name} lies on no mesh, so pass one or call set_mesh")
            if name not in (*mesh.names, *range(len(splits))):
                raise ValueError(
                    f"{title}: the mesh of {parameter.name} has the axes {list(mesh.names)}, not {name!r}"
                )
            position = name if isinstance(name, int) else mesh.names.index(name)
            if splits[position] is None and mesh.shape[position] > 1:
                found[parameter] = zero.Axis(mesh, position)
        return found


class ShardingStage1(_ShardingStage):
    """For `shard_optimizer`: cuts the optimizer's state along that axis of the mesh."""

    _stage = 1


class ShardingStage2(_ShardingStage):
    """`ShardingStage1` that cuts each gradient too, in every backward pass."""

    _stage = 2


class ShardingStage3(_ShardingStage):
    """`ShardingStage2` that cuts the parameters too. Each is gathered for each call that uses it."""

    _stage = 3


def shard_optimizer(
    optimizer: Optimizer,
    shard_fn: _ShardingStage | Callable[[str, Tensor, Tensor], Tensor] | None = None,
    gradient_accumulation_steps: int = 1,
) -> Optimizer:
    """Gives the optimizer its state before the first step, so that a checkpoint can be loaded into it.

    The state is sharded like each parameter, or by a `ShardingStage1` to `3`, or as
    `shard_fn(name, parameter, state)` returns it. Gradients add up until `step` is called, whatever
    `gradient_accumulation_steps` announces.
    """
    if isinstance(shard_fn, _ShardingStage):
        stage = shard_fn._stage
        zero.Sharding(shard_fn._axes(optimizer._parameter_list), stage, takes_gradients=stage > 1)
        shard_fn = None
    optimizer._place_state = shard_fn or (lambda name, parameter, tensor: tensor)
    return optimizer
