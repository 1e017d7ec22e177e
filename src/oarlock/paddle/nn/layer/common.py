"""Linear, embedding, dropout and shape layers."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.dtypes import DTypeLike, get_default_dtype
from oarlock.paddle._core.publish import public
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.nn.functional._arguments import Sizes, positive
from oarlock.paddle.nn.functional.input import padding_row
from oarlock.paddle.nn.initializer import Assign
from oarlock.paddle.nn.initializer._first_values import initialize
from oarlock.paddle.nn.layer._spatial import spatial
from oarlock.paddle.nn.layer.layers import Layer

__all__ = [
    "AlphaDropout", "Bilinear", "Dropout", "Dropout2D", "Dropout3D", "Embedding", "FeatureAlphaDropout",
    "Flatten", "Identity", "Linear", "Unflatten",
]  # fmt: skip


class Identity(Layer):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """`y = x @ weight + bias`, from `[..., in_features]` to `[..., out_features]`.

    `weight` is `[in_features, out_features]`, the transpose of PyTorch's, and starts as `XavierUniform` draws
    it. `bias` is `[out_features]` and starts at zero. `weight_attr` and `bias_attr` take a `ParamAttr`, and
    `bias_attr=False` leaves the bias out.

    >>> linear = nn.Linear(4, 3)
    >>> linear.weight.shape, linear(paddle.ones([2, 5, 4])).shape
    (paddle.Size([4, 3]), paddle.Size([2, 5, 3]))
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=get_default_dtype())
        self._weight_attr, self._bias_attr, self.name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return "in_features={}, out_features={}, dtype={}".format(*self.weight.shape, self._dtype)


class Bilinear(Layer):
    """`y[n, k] = x1[n] @ weight[k] @ x2[n] + bias[0, k]`.

    `[N, in1_features]` and `[N, in2_features]` give `[N, out_features]`. `weight` is
    `[out_features, in1_features, in2_features]`, and `bias` is `[1, out_features]`.
    """

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Any = None,
        bias_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=get_default_dtype())
        self._weight_attr, self._bias_attr, self._name = weight_attr, bias_attr, name
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)

    def extra_repr(self) -> str:
        outputs, first, second = self.weight.shape
        return f"in1_features={first}, in2_features={second}, out_features={outputs}, dtype={self._dtype}"


class Embedding(Layer):
    """Looks up a learned vector for each id: `y[...] = weight[x[...]]`.

    `weight` is `[num_embeddings, embedding_dim]`, and starts as `XavierUniform` draws it. Integer ids of any
    shape give `[..., embedding_dim]`.

    - `padding_idx` is an id that gives zeros, whatever its row holds, and gets no gradient. A negative one
      counts from the end.
    - `max_norm` first shrinks the rows that are used, in place, to at most that `norm_type`-norm.
    - `scale_grad_by_freq` divides a row's gradient by how often the batch has its id.
    - `sparse` lets Adam's `lazy_mode` pass over unused rows. The gradient is dense all the same.

    >>> table = nn.Embedding(10, 2, padding_idx=0)
    >>> y = table(paddle.to_tensor([[7, 0, 3]]))
    >>> y.shape, y[0, 1].tolist()
    (paddle.Size([1, 3, 2]), [0.0, 0.0])
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: DTypeLike = None,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype or get_default_dtype())
        self._size = list(positive("Embedding", "the table's size", [num_embeddings, embedding_dim], 2))
        self._num_embeddings, self._embedding_dim = self._size
        self._padding_idx, self._max_norm, self._norm_type = padding_idx, max_norm, norm_type
        self._sparse, self._scale_grad_by_freq, self._name = sparse, scale_grad_by_freq, name
        row = padding_row(padding_idx, num_embeddings)
        if _weight is not None:
            if _weight.shape != self._size:
                raise ValueError(f"Embedding: _weight has shape {list(_weight.shape)}, not {self._size}")
            weight_attr, dtype = ParamAttr(initializer=Assign(_weight)), _weight.dtype
        self._weight_attr = weight_attr
        self.weight = self.create_parameter(self._size, weight_attr, dtype, device=device)
        if _freeze:
            self.weight.trainable = False
        if row is not None and _weight is None:
            initialize(lambda table: table.__setitem__(row, 0), self.weight)

    @property
    def padding_idx(self) -> int | None:
        """The id that gives zeros."""
        return self._padding_idx

    @public
    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(
            x,
            self.weight,
            self._padding_idx,
            self._max_norm,
            self._norm_type,
            self._sparse,
            self._scale_grad_by_freq,
        )

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f", padding_idx={self._padding_idx}"
        return (
            f"{self._num_embeddings}, {self._embedding_dim}{padding}, sparse={self._sparse},"
            f" scale_grad_by_freq={self._scale_grad_by_freq}"
        )


class Dropout(Layer):
    """Zeroes each element with probability `p` in training. `eval()` turns that off.

        mode                    kept in training    in evaluation
        "upscale_in_train"      x / (1 - p)         x
        "downscale_in_infer"    x                   x * (1 - p)

    With `axis`, the mask varies along those axes alone: `axis=0` drops whole samples.
    """

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        axis: Sizes | None = None,
        mode: str = "upscale_in_train",
        name: str | None = None,
    ) -> None:
        super().__init__()
        self.p, self.inplace, self.axis, self.mode, self.name = p, inplace, axis, mode, name

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout(input, self.p, self.axis, self.training, self.inplace, self.mode)

    def extra_repr(self) -> str:
        return f"p={self.p}, axis={self.axis}, mode={self.mode}, inplace={self.inplace}"


class _ChannelDropout(Layer):
    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: str | None = None) -> None:
        super().__init__()
        self.p, self.data_format, self.name = p, data_format, name

    def extra_repr(self) -> str:
        return f"p={self.p}, data_format={self.data_format}"


class Dropout2D(_ChannelDropout):
    """Zeroes each channel of each `[N, C, H, W]` image with probability `p` in training.

    The channels that stay are divided by `1 - p`. Evaluation changes nothing.
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout2d(input, self.p, self.training, self.data_format)


@spatial(3)
class Dropout3D(_ChannelDropout):
    """Zeroes each channel of each `[N, C, D, H, W]` volume with probability `p` in training.

    The channels that stay are divided by `1 - p`. Evaluation changes nothing.
    """

    def forward(self, input: Tensor) -> Tensor:
        return F.dropout3d(input, self.p, self.training, self.data_format)


class _AlphaDropout(Layer):
    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__()
        self.p, self.name = p, name

    def extra_repr(self) -> str:
        return f"p={self.p}"


class AlphaDropout(_AlphaDropout):
    """Applies `alpha_dropout` while training."""

    def forward(self, input: Tensor) -> Tensor:
        return F.alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_AlphaDropout):
    """Applies `feature_alpha_dropout` while training."""

    def forward(self, input: Tensor) -> Tensor:
        return F.feature_alpha_dropout(input, self.p, self.training)


class Flatten(Layer):
    """Merges the axes from `start_axis` through `stop_axis`. By default, only the batch axis stays apart.

    >>> nn.Flatten()(paddle.ones([2, 3, 4, 5])).shape
    paddle.Size([2, 60])
    """

    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__()
        self.start_axis, self.stop_axis = start_axis, stop_axis

    def forward(self, input: Tensor) -> Any:
        return input.flatten(self.start_axis, self.stop_axis)


class Unflatten(Layer):
    """Splits `axis` into axes of that `shape`."""

    def __init__(self, axis: int, shape: Any, name: str | None = None) -> None:
        super().__init__()
        self.axis, self.shape, self.name = axis, shape, name

    def forward(self, input: Tensor) -> Any:
        return input.unflatten(self.axis, self.shape)

    def extra_repr(self) -> str:
        return f"axis={self.axis}, shape={self.shape}"
