"""Deals a model's layers out to the stages along the mesh's axis `pp`."""

from __future__ import annotations

import enum
import functools
import re
from collections.abc import Mapping
from typing import Any

from oarlock.distributed.sharded import Sharded, resharded
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.nests import map_leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.auto_parallel.process_mesh import ProcessMesh
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor.dispatch import value_of


class SplitPoint(enum.Enum):
    """Whether the next stage begins with a layer, or after it."""

    BEGINNING = 0
    END = 1


def _even_points(names: list[str], prefixes: list[str], stages: int) -> dict[str, SplitPoint]:
    blocks = [x for x in names if any(re.fullmatch(rf"(?:{prefix})\.\d+", x) for prefix in prefixes)]
    if len(blocks) < stages or len(blocks) % stages:
        raise ValueError(
            f"{stages} stages cannot share the {len(blocks)} layers in {', '.join(prefixes)} equally"
        )
    share = len(blocks) // stages
    return dict.fromkeys(blocks[share - 1 : -1 : share], SplitPoint.END)


def _named_points(names: list[str], spec: Mapping[str, SplitPoint], stages: int) -> dict[str, SplitPoint]:
    for key, point in spec.items():
        if not isinstance(point, SplitPoint) or not any(re.fullmatch(key, name) for name in names):
            raise ValueError(f"split_spec needs a layer's name and a SplitPoint, not {key!r} and {point!r}")
    points = {name: point for key, point in spec.items() for name in names if re.fullmatch(key, name)}
    if (len(points) + 1) % stages:
        raise ValueError(f"{stages} stages cannot share the {len(points) + 1} parts of split_spec equally")
    return points


def stages_of(model: Layer, split_spec: Any, stages: int) -> dict[str, int]:
    """The stage in which each sublayer begins, in the order of their making. Further parts go round again."""
    names = [name for name, _ in model.named_sublayers(include_self=True)]
    if isinstance(split_spec, Mapping):
        points = _named_points(names, split_spec, stages)
    else:
        points = _even_points(names, [split_spec] if isinstance(split_spec, str) else [*split_spec], stages)
    found, part = {}, 0
    ending: list[str] = []
    for name in names:
        while ending and not name.startswith(f"{ending[-1]}."):
            ending.pop()
            part += 1
        part += points.get(name) is SplitPoint.BEGINNING
        ending += [name] if points.get(name) is SplitPoint.END else []
        found[name] = part % stages
    return found


def moved_to(mesh: ProcessMesh, nest: Any) -> Any:
    """With its sharded tensors on that mesh, cut as they are now."""

    def move(x: Any) -> Any:
        value = value_of(x) if isinstance(x, Tensor) else None
        if not isinstance(value, Sharded) or value.layout.mesh == mesh._mesh:
            return x
        return resharded(x, value.layout.carried_to(mesh._mesh))

    return map_leaves(move, nest)


def _move_inputs(mesh: ProcessMesh, layer: Layer, inputs: Any, keywords: Any) -> Any:
    return moved_to(mesh, inputs), moved_to(mesh, keywords)


def fetch_inputs(model: Layer, meshes: Mapping[str, ProcessMesh]) -> None:
    """Each outermost layer that has parameters, and lies within one stage, brings its inputs there."""
    covered: tuple[str, ...] = ()
    for name, layer in model.named_sublayers():
        if name.startswith(covered) or not layer.parameters() or type(layer).forward is Layer.forward:
            continue
        if all(mesh == meshes[name] for other, mesh in meshes.items() if other.startswith(f"{name}.")):
            hook = functools.partial(_move_inputs, meshes[name])
            layer.register_forward_pre_hook(hook, prepend=True, with_kwargs=True)
            covered += (f"{name}.",)


__getattr__ = attribute_reader(__name__)
