"""Moving a layer's tensors to another device or dtype."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

from oarlock.graph import DType, dtypes
from oarlock.paddle._core.dtypes import DTypeLike, as_dtype
from oarlock.paddle._place import card_at, device_at, place_of
from oarlock.paddle.nn.layer import _state
from oarlock.paddle.nn.layer._members import Members
from oarlock.runtime.tensor.placement import settle

_Classes = type | Sequence[type] | None


class Converting(Members):
    _spared_from_halves = False  # by `float16` and `bfloat16`, unless they are told what to exclude

    def _convert(self, dtype: DType, excluded: _Classes = (), float8_too: bool = False) -> Self:
        if not dtype.differentiable:
            raise ValueError(f"a layer's dtype must be floating-point or complex, not {dtype.name}")
        spares = excluded is None and dtype in dtypes.HALVES
        skipped = (excluded,) if isinstance(excluded, type) else tuple(excluded or ())
        for layer in self.sublayers(include_self=True):
            if not (layer._spared_from_halves if spares else isinstance(layer, skipped)):
                layer._dtype = dtype.name
                for tensor in (*layer._parameters.values(), *layer._buffers.values()):
                    if tensor is None or (tensor.dtype in dtypes.FLOAT8 and not float8_too):
                        continue
                    if tensor.dtype.kind in ("float", dtype.kind):
                        _state.convert(tensor, dtype)
        return self

    def to(
        self,
        device: Any = None,
        dtype: DTypeLike = None,
        blocking: bool | None = None,
        non_blocking: bool | None = None,
    ) -> Self:
        """Moves the parameters, their gradients and the buffers, and converts the floating-point ones."""
        if isinstance(device, DType) or (isinstance(device, str) and device in dtypes.BY_NAME):
            device, dtype = None, device
        target = None if device is None else device_at(device)
        if dtype is not None:
            self._convert(as_dtype(dtype), float8_too=True)
        for tensor in (*self.parameters(), *self.buffers()) if target else ():
            settle(tensor, target)  # type: ignore[arg-type]
        return self

    def _transform(self, t: Any, device: Any, dtype: DTypeLike, blocking: bool | None) -> Any:
        return t._to(device, dtype)

    def _apply(self, func: Callable[..., Any], device: Any, dtype: DTypeLike, blocking: bool | None) -> None:
        """Projects that override `to` pass `_transform` here."""
        for tensor in (*self.parameters(), *self.buffers()):
            tensor.set_(func(tensor, device, dtype, blocking))

    def astype(self, dtype: DTypeLike = None) -> Self:
        """Converts the floating-point members in place."""
        return self._convert(as_dtype(dtype), float8_too=True)

    def type(self, dst_type: DTypeLike) -> Self:
        """`astype`, under PyTorch's name."""
        return self.astype(dst_type)

    def cpu(self) -> Self:
        """The same as `to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: Any = None) -> Self:
        """Moves the members to a GPU."""
        return self.to(place_of(card_at("gpu", device)))

    def xpu(self, device: Any = None) -> Self:
        """Moves the members to a card of the XPU simulator."""
        return self.to(place_of(card_at("xpu", device)))

    def double(self) -> Self:
        """Converts the floating-point members to float64."""
        return self._convert(dtypes.float64)

    def half(self) -> Self:
        """Converts the floating-point members to float16."""
        return self._convert(dtypes.float16)

    def float(self, excluded_layers: _Classes = None) -> Self:
        """Converts to float32, but for layers of the excluded classes."""
        return self._convert(dtypes.float32, excluded_layers)

    def float16(self, excluded_layers: _Classes = None) -> Self:
        """Converts to float16, but for layers of the excluded classes: by default, `BatchNorm`."""
        return self._convert(dtypes.float16, excluded_layers)

    def bfloat16(self, excluded_layers: _Classes = None) -> Self:
        """Converts to bfloat16, but for layers of the excluded classes: by default, `BatchNorm`."""
        return self._convert(dtypes.bfloat16, excluded_layers)
