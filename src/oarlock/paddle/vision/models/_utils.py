"""Parts that several models use."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any

from oarlock.paddle import nn
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.tensor._pieces import concat


def _make_divisible(v: float, divisor: int = 8, min_value: int | None = None) -> int:
    """The nearest multiple of `divisor` that loses at most a tenth."""
    nearest = max(min_value or divisor, int(v / divisor + 0.5) * divisor)
    return nearest if nearest >= 0.9 * v else nearest + divisor


def uniform(bound: float) -> Any:
    """The attribute of a parameter that starts within that distance of zero."""
    return ParamAttr(initializer=nn.initializer.Uniform(-bound, bound))


def unscaled_dropout(p: float) -> nn.Dropout:
    """The original dropout, which scales at inference."""
    return nn.Dropout(p, mode="downscale_in_infer")


def through(x: Tensor, owner: nn.Layer, names: Iterable[str]) -> Any:
    """Applies the owner's layers of those names in turn."""
    for name in names:
        x = getattr(owner, name)(x)
    return x


class Chain(nn.Layer):
    """Applies its layers in the order in which they were added."""

    def forward(self, x: Tensor) -> Any:
        return through(x, self, self._sub_layers)


class Branches(nn.Layer):
    """Joins the channels that several chains of named layers make of one input."""

    def __init__(self, *branches: Mapping[str, nn.Layer]) -> None:
        super().__init__()
        self._branches = [list(branch) for branch in branches]
        for branch in branches:
            for name, layer in branch.items():
                self.add_sublayer(name, layer)

    def forward(self, x: Tensor) -> Any:
        return concat([through(x, self, names) for names in self._branches], 1)


class IntermediateLayerGetter(nn.LayerDict):
    """Applies a model's children in turn. It gives the results of those in `return_layers`, by new names."""

    def __init__(self, model: nn.Layer, return_layers: Mapping[str, str]) -> None:
        children = list(model.named_children())
        names = [name for name, _ in children]
        if absent := set(return_layers).difference(names):
            raise ValueError(f"IntermediateLayerGetter: the model has no child {min(absent)!r}, only {names}")
        super().__init__(children[: max(map(names.index, return_layers), default=0) + 1])
        self.return_layers = return_layers

    def forward(self, x: Tensor) -> OrderedDict[str, Tensor]:
        results = OrderedDict()
        for name, layer in self.items():
            x = layer(x)
            if name in self.return_layers:
                results[self.return_layers[name]] = x
        return results
