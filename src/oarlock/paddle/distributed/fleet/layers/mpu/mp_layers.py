"""Megatron's tensor-parallel layers (Shoeybi et al., 2019). Each rank's parameters are its own pieces."""

from __future__ import annotations

import contextlib
from typing import Any

from oarlock.paddle._core.dtypes import get_default_dtype
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._core.random_streams import tracker
from oarlock.paddle._core.sharded_weight import ShardedWeight
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.distributed.communication.group import Group
from oarlock.paddle.distributed.fleet import get_hybrid_communicate_group
from oarlock.paddle.distributed.fleet.layers.mpu import mp_ops
from oarlock.paddle.distributed.flex_checkpoint.dcp.sharded_weight import shard_weight
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn.initializer import Constant
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.runtime.tensor import state

__all__ = ["ColumnParallelLinear", "ParallelCrossEntropy", "RowParallelLinear", "VocabParallelEmbedding"]


class _GroupLayer(Layer):
    """A layer that the ranks of a group run together: by default, `fleet`'s model-parallel one."""

    _scope: str | None = None  # what its parameters are named after, if not its class

    def __init__(self, group: Group | None) -> None:
        super().__init__(self._scope, dtype=get_default_dtype())
        self.model_parallel_group = group or get_hybrid_communicate_group().get_model_parallel_group()
        self.world_size, self.rank = self.model_parallel_group.nranks, self.model_parallel_group.rank
        self.is_mp = self.world_size > 1
        self._split_axes: dict[str, int] = {}

    def _share(self, name: str, size: int) -> int:
        if size % self.world_size:
            raise ValueError(
                f"{type(self).__name__}: {name} is {size}, which {self.world_size} ranks cannot share evenly"
            )
        return size // self.world_size

    def _add_piece(self, name: str, shape: list[int], axis: int, attr: Any) -> None:
        """Its first values come from this rank's own stream, or all the pieces would be equal."""
        own_numbers = self.is_mp and state.current_program() is None
        with tracker.rng_state() if own_numbers else contextlib.nullcontext():
            piece: Any = self.create_parameter(shape, attr, is_bias=name == "bias")
        piece.is_distributed, self._split_axes[name] = self.is_mp, axis
        if self.is_mp:
            piece.split_axis = axis
        setattr(self, name, piece)

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, ShardedWeight]:
        """`state_dict`, with the place of each piece in its whole weight."""
        found = super().sharded_state_dict(structured_name_prefix)
        for name, axis in self._split_axes.items():
            if (key := structured_name_prefix + name) in found:
                found[key] = shard_weight(key, found[key].local_tensor, axis, self.model_parallel_group)
        return found


class _GroupLinear(_GroupLayer):
    weight: Tensor
    bias: Tensor | None
    # Subclasses read these ways to overlap work, and none is in use.
    mp_async_allreduce = mp_skip_c_identity = mp_fused_linear_param_grad_add = False

    def __init__(
        self, weight_attr: Any, fuse_matmul_bias: bool, group: Group | None, name: str | None
    ) -> None:
        super().__init__(group)
        self._weight_attr, self._name = weight_attr, name
        self.fuse_matmul_bias, self.linear = fuse_matmul_bias, F.linear


class _ColumnLinear(_GroupLinear):
    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, has_bias: bool | None = None,
        gather_output: bool = True, fuse_matmul_bias: bool = False, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(weight_attr, fuse_matmul_bias, mp_group, name)
        self.gather_output = gather_output
        self.output_size_per_partition = columns = self._share("out_features", out_features)
        self._add_piece("weight", [in_features, columns], 1, weight_attr)
        if has_bias:
            self._add_piece("bias", [columns], 0, Constant(0.0))
        else:
            self.bias = None

    def _whole_input(self, x: Tensor) -> Tensor:
        return mp_ops._c_identity(x, self.model_parallel_group)

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_mp:
            return self.linear(x, self.weight, self.bias)
        piece = self.linear(self._whole_input(x), self.weight, self.bias)
        return mp_ops._c_concat(piece, self.model_parallel_group) if self.gather_output else piece


class _RowLinear(_GroupLinear):
    def __init__(
        self, in_features: int, out_features: int, weight_attr: Any = None, has_bias: bool = True,
        input_is_parallel: bool = False, fuse_matmul_bias: bool = False, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(weight_attr, fuse_matmul_bias, mp_group, name)
        self.in_features, self.out_features = in_features, out_features
        self.input_is_parallel = input_is_parallel
        self.input_size_per_partition = rows = self._share("in_features", in_features)
        self._add_piece("weight", [rows, out_features], 0, weight_attr)
        self.bias = self.create_parameter([out_features], Constant(0.0), is_bias=True) if has_bias else None

    def _summed(self, partial: Tensor) -> Tensor:
        return mp_ops._mp_allreduce(partial, group=self.model_parallel_group)

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_mp:
            return self.linear(x, self.weight, self.bias)
        piece = x if self.input_is_parallel else mp_ops._c_split(x, self.model_parallel_group)
        total = self._summed(self.linear(piece, self.weight))
        return total if self.bias is None else total + self.bias.astype(total.dtype)


class ColumnParallelLinear(_ColumnLinear):
    """`x @ weight + bias`, with the outputs cut over the group. `gather_output` joins them again.

    Each of N ranks has a `weight` of `[in_features, out_features / N]`. There is a bias only with `has_bias`.
    """

    _scope = "linear"


class RowParallelLinear(_RowLinear):
    """`x @ weight + bias`, with the inputs cut over the group. `input_is_parallel` says that they come so.

    Each of N ranks has a `weight` of `[in_features / N, out_features]`, the whole bias and the whole result.
    """

    _scope = "linear"


class VocabParallelEmbedding(_GroupLayer):
    """`weight[x]`, with the rows of the `[num_embeddings, embedding_dim]` table cut over the group."""

    _scope = "embedding"
    weight: Tensor

    def __init__(
        self, num_embeddings: int, embedding_dim: int, weight_attr: Any = None, mp_group: Group | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        super().__init__(mp_group)
        rows = self._share("num_embeddings", num_embeddings)
        self._weight_attr, self._name, self._size = weight_attr, name, [rows, embedding_dim]
        self.num_embeddings = self.origin_num_embeddings = num_embeddings
        self.vocab_start_index = self.rank * rows
        self._add_piece("weight", self._size, 0, weight_attr)

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_mp:
            return F.embedding(x, self.weight)
        own = mp_ops._c_lookup_table(self.weight, x, self.vocab_start_index, self.num_embeddings)
        return mp_ops._mp_allreduce(own, group=self.model_parallel_group)


class ParallelCrossEntropy(_GroupLayer):
    """The `[..., 1]` losses of `[..., classes]` logits, whose classes are cut over the group."""

    def __init__(
        self, mp_group: Group | None = None, name: str | None = None, ignore_index: int = -100
    ) -> None:
        super().__init__(mp_group)
        self.name, self.ignore_index = name, ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Any:
        return mp_ops._c_softmax_with_cross_entropy(
            input, label, self.model_parallel_group, False, self.ignore_index
        )


__getattr__ = attribute_reader(__name__)
