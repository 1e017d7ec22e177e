"""Shards an unchanged model and its optimizer, by a plan that names layers."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from typing import Any

from oarlock.distributed import job
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import listed
from oarlock.paddle.distributed.auto_parallel import _sharding_stages
from oarlock.paddle.distributed.auto_parallel.api import shard_in_place
from oarlock.paddle.distributed.auto_parallel.intermediate import pipeline_parallel
from oarlock.paddle.distributed.auto_parallel.intermediate.tensor_parallel import PlanBase
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh, get_mesh
from oarlock.paddle.nn.layer.layers import Layer

_Config = Mapping[str, Any] | None

_KEYS = {
    "dp_config": ("sharding_level", "sharding_mesh_dim"),
    "mp_config": ("parallelize_plan",),
    "pp_config": ("split_spec", "global_spec"),
}
_LEVELS = {"os": 1, "os_g": 2, "p_g_os": 3, None: 0} | {form(n): n for n in range(4) for form in (int, str)}

has_parallelized_model = False


def _sections(config: _Config) -> dict[str, Mapping[str, Any]]:
    sections = {name: section for name, section in (config or {}).items() if section}
    for name, section in sections.items():
        if name not in _KEYS:
            raise NotImplementedError(f"parallelize: takes {', '.join(_KEYS)}, but not {name}")
        if strange := [key for key, x in section.items() if x and key not in _KEYS[name]]:
            raise NotImplementedError(
                f"parallelize: {name} takes {', '.join(_KEYS[name])}, but not {strange[0]}"
            )
    return sections


def _mesh(mesh: ProcessMesh | None, axes: list[str]) -> ProcessMesh:
    if (mesh := mesh or get_mesh()) is None:
        raise ValueError("parallelize: needs a mesh, or an earlier set_mesh")
    if lacking := [axis for axis in axes if axis not in mesh.dim_names]:
        raise ValueError(
            f"parallelize: the config needs an axis {lacking[0]!r}, but the mesh has {mesh.dim_names}"
        )
    return mesh


def _apply_plans(
    layers: Mapping[str, Layer], meshes: Mapping[str, ProcessMesh], plans: Mapping[str, Any]
) -> None:
    """A plan may list the layers of several variants of a model, so a key need not match."""
    matched = False
    for key, given in plans.items():
        if not all(isinstance(plan, PlanBase) for plan in listed(given)):
            raise TypeError(f"parallelize: {key!r} needs a plan or a list of plans, not {given!r}")
        stem, _, last = key.rpartition(".")
        pattern, only = (stem, [last]) if last in ("weight", "bias") else (key, None)
        for name in (name for name in layers if re.fullmatch(pattern, name)):
            matched = True
            try:
                for plan in listed(given):
                    plan.apply(layers[name], meshes[name], only)
            except ValueError as error:
                raise ValueError(f"parallelize: in {name}, {error}") from None
    if plans and not matched:
        warnings.warn("parallelize: no key of parallelize_plan names a layer of the model", stacklevel=4)


def parallelize_model(model: Layer, mesh: ProcessMesh | None = None, config: _Config = None) -> Layer:
    """The model's half of `parallelize`."""
    global has_parallelized_model
    sections = _sections(config)
    if not sections and job.size() == 1:
        return model
    whole = _mesh(mesh, [name[:2] for name in sections if name != "dp_config"])
    layers = dict(model.named_sublayers(include_self=True))
    meshes = dict.fromkeys(layers, whole)
    if pipeline := sections.get("pp_config"):
        stages = [whole.get_mesh_with_dim("pp", n) for n in range(whole.get_dim_size("pp"))]
        dealt = pipeline_parallel.stages_of(model, pipeline["split_spec"], len(stages))
        meshes = {name: stages[stage] for name, stage in dealt.items()}
        pipeline_parallel.fetch_inputs(model, meshes)
    for name, layer in layers.items():
        for parameter in layer.parameters(include_sublayers=False):
            if not parameter.is_dist():
                shard_in_place(parameter, meshes[name], [])
    _apply_plans(layers, meshes, sections.get("mp_config", {}).get("parallelize_plan") or {})
    for pattern in listed((pipeline or {}).get("global_spec")):
        if not (found := [layer for name, layer in layers.items() if re.fullmatch(pattern, name)]):
            raise ValueError(f"parallelize: global_spec names no layer of the model: {pattern!r}")
        for layer in found:
            layer.register_forward_post_hook(lambda _, inputs, x: pipeline_parallel.moved_to(whole, x))
    has_parallelized_model = True
    return model


def parallelize_optimizer(optimizer: Any, mesh: ProcessMesh | None = None, config: _Config = None) -> Any:
    """The optimizer's half of `parallelize`, for after the model's."""
    section = _sections(config).get("dp_config", {})
    if (level := section.get("sharding_level")) not in _LEVELS:
        raise ValueError(f"parallelize: sharding_level is 0 to 3, 'os', 'os_g' or 'p_g_os', not {level!r}")
    stage = None
    if _LEVELS[level]:
        axis = section.get("sharding_mesh_dim") or "dp"
        stage = getattr(_sharding_stages, f"ShardingStage{_LEVELS[level]}")(axis, _mesh(mesh, [axis]))
    return _sharding_stages.shard_optimizer(optimizer, stage)


def parallelize(
    model: Layer, optimizer: Any = None, mesh: ProcessMesh | None = None, config: _Config = None
) -> tuple[Layer, Any]:
    """Shards the model and the optimizer in place, over a mesh with axes among `dp`, `mp` and `pp`.

    - `dp_config`: `sharding_level` 1 to 3 also cuts the optimizer's state, the gradients and the weights.
    - `mp_config`: `parallelize_plan` maps regular expressions for the names of layers to plans.
    - `pp_config`: `split_spec` names the list of layers that the stages share, or maps layers to a
      `SplitPoint`. The results of the layers in `global_spec` go to all stages.
    """
    if not config:
        warnings.warn("parallelize: there is no config, so nothing is sharded", stacklevel=2)
        return model, optimizer
    model = parallelize_model(model, mesh, config)
    return model, None if optimizer is None else parallelize_optimizer(optimizer, mesh, config)


__getattr__ = attribute_reader(__name__)
