"""What the wrappers of a model share."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.dtypes import DTypeLike
from oarlock.paddle.nn.layer.layers import Layer


class WrappedLayer(Layer):
    """Its results and its state are those of the layer that it holds, which loads without the wrapper."""

    def __init__(self, layers: Layer, dtype: DTypeLike = "float32") -> None:
        super().__init__(dtype=dtype)
        self._layers = layers

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        return self._layers(*inputs, **kwargs)

    def state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """That of the wrapped layer."""
        return self._layers.state_dict(*args, **kwargs)

    def sharded_state_dict(self, structured_name_prefix: str = "") -> Any:
        """That of the wrapped layer."""
        return self._layers.sharded_state_dict(structured_name_prefix)

    def set_state_dict(self, *args: Any, **kwargs: Any) -> Any:
        """That of the wrapped layer."""
        return self._layers.set_state_dict(*args, **kwargs)

    set_dict = load_dict = set_state_dict
