"""Padding as layers."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.arguments import integers
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import BadValueError, Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.layer._spatial import spatial
from oarlock.paddle.nn.layer.layers import Layer

__all__ = [
    "CircularPad1D", "CircularPad1d", "CircularPad2D", "CircularPad2d", "CircularPad3D", "CircularPad3d",
    "ConstantPad1D", "ConstantPad1d", "ConstantPad2D", "ConstantPad2d", "ConstantPad3D", "ConstantPad3d",
    "Pad1D", "Pad2D", "Pad3D", "ReflectionPad1D", "ReflectionPad1d", "ReflectionPad2D", "ReflectionPad2d",
    "ReflectionPad3D", "ReflectionPad3d", "ReplicationPad1D", "ReplicationPad1d", "ReplicationPad2D",
    "ReplicationPad2d", "ReplicationPad3D", "ReplicationPad3d", "ZeroPad1D", "ZeroPad1d", "ZeroPad2D",
    "ZeroPad2d", "ZeroPad3D", "ZeroPad3d",
]  # fmt: skip


class _Pad(Layer):
    def __init__(
        self,
        padding: Any,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__()
        sides = list(integers(type(self).__name__, "padding", padding))
        self.padding = sides * 2 * self._rank if len(sides) == 1 else sides
        self._mode, self.value, self._data_format, self._name = mode, value, data_format, name

    @public
    def forward(self, x: Tensor) -> Tensor:
        if len(self._data_format) not in (x.ndim, self._rank + 2):
            raise BadValueError(f"{type(self).__name__}: {self._data_format!r} does not go with {x._type}")
        return F.pad(x, self.padding, self._mode, self.value, self._data_format)

    def extra_repr(self) -> str:
        return (
            f"padding={self.padding}, mode={self._mode}, value={self.value}, data_format={self._data_format}"
        )


@spatial(1)
class Pad1D(_Pad):
    """Pads signals: left, right."""


@spatial(2)
class Pad2D(_Pad):
    """Pads images: left, right, top, bottom."""


@spatial(3)
class Pad3D(_Pad):
    """Pads volumes: left, right, top, bottom, front, back."""


def _in_one_mode(kind: str, mode: str, doc: str, valued: bool = False) -> list[Any]:
    """Subclasses of `Pad1D`, `Pad2D` and `Pad3D` whose mode is fixed. If `valued`, they take a `value`."""

    def subclass(base: Any, layout: str) -> type:
        def plain(self: _Pad, padding: Any, data_format: str = layout, name: str | None = None) -> None:
            base.__init__(self, padding, mode, 0.0, data_format, name)

        def with_value(
            self: _Pad, padding: Any, value: float, data_format: str = layout, name: str | None = None
        ) -> None:
            base.__init__(self, padding, mode, value, data_format, name)

        members = {"__init__": with_value if valued else plain, "__doc__": doc, "__module__": __name__}
        return type(kind + base.__name__, (base,), members)

    return [subclass(Pad1D, "NCL"), subclass(Pad2D, "NCHW"), subclass(Pad3D, "NCDHW")]


CircularPad1D, CircularPad2D, CircularPad3D = CircularPad1d, CircularPad2d, CircularPad3d = _in_one_mode(
    "Circular", "circular", "Pads from the opposite edge."
)
ConstantPad1D, ConstantPad2D, ConstantPad3D = ConstantPad1d, ConstantPad2d, ConstantPad3d = _in_one_mode(
    "Constant", "constant", "Pads with `value`.", valued=True
)
ReflectionPad1D, ReflectionPad2D, ReflectionPad3D = ReflectionPad1d, ReflectionPad2d, ReflectionPad3d = (
    _in_one_mode("Reflection", "reflect", "Pads with the mirror image about the edge.")
)
ReplicationPad1D, ReplicationPad2D, ReplicationPad3D = (
    ReplicationPad1d,
    ReplicationPad2d,
    ReplicationPad3d,
) = _in_one_mode("Replication", "replicate", "Pads with copies of the edge.")
ZeroPad1D, ZeroPad2D, ZeroPad3D = ZeroPad1d, ZeroPad2d, ZeroPad3d = _in_one_mode(
    "Zero", "constant", "Pads with zeros."
)
