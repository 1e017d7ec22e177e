"""Megatron's tensor-parallel layers (Shoeybi et al., 2019). On one rank, each holds its whole weight."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._core.dtypes import get_default_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet._model_group import model_group
from oarlock.paddle.distributed.fleet.layers.mpu.mp_ops import _c_softmax_with_cross_entropy
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.initializer import Constant
from oarlock.paddle.nn.layer.layers import Layer

__all__ = ["ColumnParallelLinear", "ParallelCrossEntropy", "RowParallelLinear", "VocabParallelEmbedding"]


class _GroupLayer(Layer):
    """A layer that the ranks of a group run together."""

    _scope: str | None = None  # what its parameters are named after, if not its class

    def __init__(self, group: Group | None) -> None:
        super().__init__(self._scope, dtype=get_default_dtype())
        self.model_parallel_group = model_group(type(self).__name__, group)
        self.world_size, self.rank = self.model_parallel_group.nranks, self.model_parallel_group.rank
        self.is_mp = self.world_size > 1


class _GroupLinear(_GroupLayer):
    def __init__(
        self, shape: list[int], weight_attr: Any, has_bias: bool | None, fuse_matmul_bias: bool,
        group: Group | None, name: str | None,
    ) -> None:  # fmt: skip
        super().__init__(group)
        self._weight_attr, self._name = weight_attr, name
        self.fuse_matmul_bias, self.linear = fuse_matmul_bias, F.linear
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter(shape[1:], Constant(0.0), is_bias=True) if has_bias else None

    def forward(self, x: Tensor) -> Tensor:
        return self.linear(x, self.weight, self.bias)


class _ColumnLinear(_GroupLinear):
    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, has_bias: bool | None = None,
        gather_output: bool = True, fuse_matmul_bias: bool = False, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__([in_features, out_features], weight_attr, has_bias, fuse_matmul_bias, mp_group, name)
        self.gather_output, self.output_size_per_partition = gather_output, out_features


class _RowLinear(_GroupLinear):
    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, has_bias: bool = True,
        input_is_parallel: bool = False, fuse_matmul_bias: bool = False, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__([in_features, out_features], weight_attr, has_bias, fuse_matmul_bias, mp_group, name)
        self.in_features, self.out_features = in_features, out_features
        self.input_is_parallel, self.input_size_per_partition = input_is_parallel, in_features


class ColumnParallelLinear(_ColumnLinear):
    """`x @ weight + bias`, with the outputs cut over the group. `gather_output` joins them again.

    `weight` is `[in_features, out_features]`. There is a bias only with `has_bias`.
    """

    _scope = "linear"


class RowParallelLinear(_RowLinear):
    """`x @ weight + bias`, with the inputs cut over the group. `input_is_parallel` says that they come so.

    `weight` is `[in_features, out_features]`.
    """

    _scope = "linear"


class VocabParallelEmbedding(_GroupLayer):
    """`weight[x]`, with the rows of the `[num_embeddings, embedding_dim]` table cut over the group."""

    _scope = "embedding"

    def __init__(
        self, num_embeddings: int, embedding_dim: int, weight_attr: Any = None, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(mp_group)
        self._weight_attr, self._name, self._size = weight_attr, name, [num_embeddings, embedding_dim]
        self.num_embeddings = self.origin_num_embeddings = num_embeddings
        self.vocab_start_index = 0
        self.weight = self.create_parameter(self._size, weight_attr)

    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(x, self.weight)


class ParallelCrossEntropy(_GroupLayer):
    """The `[..., 1]` losses of `[..., classes]` logits, whose classes are cut over the group."""

    def __init__(
        self, mp_group: Group | None = None, name: str | None = None, ignore_index: int = -100
    ) -> None:
        super().__init__(mp_group)
        self.name, self.ignore_index = name, ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Any:
        return _c_softmax_with_cross_entropy(
            input, label, self.model_parallel_group, False, self.ignore_index
        )


__getattr__ = attribute_reader(__name__)
