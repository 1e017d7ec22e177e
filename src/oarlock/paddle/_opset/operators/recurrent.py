"""Operators on sequences, among them the one that holds a whole recurrent network."""

from __future__ import annotations

from typing import Any

from oarlock.paddle._opset.schema import dtype, f32, i32, legacy_only, number, operator, plain
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.nn._recurrence import Cell, network

plain(2, gather_tree=F.gather_tree)


@operator()
def rnn(
    x: Tensor, first: list[Tensor], weights: list[Tensor], lengths: Any, _: Any = None, *,
    dropout_prob: f32 = 0.0, is_bidirec: bool = False, num_layers: i32 = 1, mode: str, is_test: bool = True,
) -> Any:  # fmt: skip
    """Steps come first in `x`. `weights` lists each cell's two matrices, and after them all the biases."""
    directions, biases = 1 + is_bidirec, len(weights) // 2
    cells = [
        Cell(mode, *weights[n : n + 2], *weights[biases + n : biases + n + 2]) for n in range(0, biases, 2)
    ]
    layers = [cells[n * directions : (n + 1) * directions] for n in range(num_layers)]
    y, last = network("rnn", layers, x, first, lengths, 0 if is_test else dropout_prob)
    return y, None, last


@legacy_only
def cudnn_lstm(
    x: Tensor, hidden: Tensor, cell: Tensor, weights: list[Tensor] | None, lengths: Any, *,
    dropout_prob: f32 = 0.0, is_bidirec: bool = False, num_layers: i32 = 1, is_test: bool = True,
) -> Any:  # fmt: skip
    if weights is None:
        raise NotImplementedError("cudnn_lstm: Oarlock needs WeightList, and cannot read cuDNN's packed W")
    y, _, last = rnn(
        x, [hidden, cell], weights, lengths, dropout_prob=dropout_prob, is_bidirec=is_bidirec,
        num_layers=num_layers, mode="LSTM", is_test=is_test,
    )  # fmt: skip
    return y, *last


@operator()
def sequence_mask(x: Tensor, maxlen: Any, *, out_dtype: dtype) -> Any:
    longest = isinstance(given := number(maxlen), int) and given < 0
    return F.sequence_mask(x, None if longest else maxlen, out_dtype)
