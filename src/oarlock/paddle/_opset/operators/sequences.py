"""The other operators of Paddle 1 on sequences. Most take them ragged, or as a padded batch."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from oarlock import paddle
from oarlock.paddle._core.arguments import choice
from oarlock.paddle._opset.ragged import joined, padded, sequences_of
from oarlock.paddle._opset.schema import f32, i32, i32s, legacy_only, operator
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn import functional as F
from oarlock.paddle.text import viterbi_decode as decoded


def _by_batch(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function` takes `[batch, steps, features]`."""
    if x.ndim == 3:
        return function(x)
    return joined([function(rows[None])[0] for rows in sequences_of(x) if rows._shape[0]])


@legacy_only
def add_position_encoding(x: Tensor, *, alpha: f32 = 1.0, beta: f32 = 1.0) -> Any:
    """Sines and then cosines, whose frequencies fall from 1 to 1e-4."""
    rates = paddle.to_tensor(np.logspace(-4, 0, x._shape[-1] // 2)[::-1].copy(), x.dtype)

    def encoded(batch: Tensor) -> Any:
        angles = paddle.arange(batch._shape[1]).astype(x.dtype)[:, None] * rates
        return alpha * batch + beta * paddle.concat([angles.sin(), angles.cos()], 1)

    return _by_batch(encoded, x)


@legacy_only
def row_conv(x: Tensor, weight: Tensor) -> Any:
    steps, width = weight._shape
    kernel, ahead = weight.T[:, None], [0, steps - 1]
    return _by_batch(lambda y: F.conv1d(y, kernel, padding=ahead, groups=width, data_format="NLC"), x)


@legacy_only
def sequence_conv(
    x: Tensor, margins: Tensor | None, weight: Tensor, *, length: i32, start: i32 = 0, stride: i32 = 1,
    trained: bool = False,
) -> Any:  # fmt: skip
    """Each row's window of `length` rows from `start`, times `weight`.

    If `trained`, `margins` has the rows before a sequence and then those after it. Otherwise they are zeros.
    """
    choice("sequence_conv", "contextStride", stride, (1,))
    before, after = max(-start, 0), max(start + length - 1, 0)
    edges = margins if trained and margins is not None else x.new_zeros([before + after, x._shape[-1]])

    def convolved(batch: Tensor) -> Any:
        rims = edges.expand([batch._shape[0], -1, -1])
        rows = paddle.concat([rims[:, :before], batch, rims[:, before:]], 1)
        places = paddle.arange(batch._shape[1])[:, None] + paddle.arange(length) + (start + before)
        return rows[:, places].flatten(2) @ weight

    return _by_batch(convolved, x)


@legacy_only
def im2sequence(
    x: Tensor, real_sizes: Tensor | None, *, kernels: i32s, strides: i32s = (1, 1),
    paddings: i32s = (0, 0, 0, 0), out_stride: i32s = (1, 1),
) -> Any:  # fmt: skip
    """A row for each window. Of several images, each keeps the windows of its size over `out_stride`."""

    def windows(size: Any) -> Any:
        return (np.add(size, paddings[:2]) + paddings[2:] - kernels) // strides + 1

    sizes = np.tile(x._shape[2:], (x._shape[0], 1))
    if real_sizes is not None and len(sizes) > 1:
        sizes = -(-real_sizes.numpy().astype(int) // out_stride)
        below, beside = np.maximum(sizes.max(0) - x._shape[2:], 0).tolist()
        x = F.pad(x, [0, beside, 0, below])
    grids = F.unfold(x, kernels, strides, paddings).mT.unflatten(1, windows(x._shape[2:]).tolist())
    kept = windows(sizes).tolist()
    return joined([grid[:height, :width].flatten(0, 1) for grid, (height, width) in zip(grids, kept)])


@legacy_only
def match_matrix_tensor(x: Tensor, y: Tensor, weight: Tensor, *, dim_t: i32 = 1) -> Any:
    """`dim_t` bilinear forms of each row of a sequence in `x` with each row of its partner in `y`."""
    forms = weight.reshape([x._shape[1], dim_t, -1])
    pairs = zip(sequences_of(x), sequences_of(y), strict=True)
    matches = joined([paddle.einsum("ia,atb,jb->tij", a, forms, b).reshape([-1, 1]) for a, b in pairs])
    return matches, lambda: (x @ forms.flatten(1)).reshape([-1, 1])


@operator()
def viterbi_decode(x: Tensor, moves: Tensor, lengths: Tensor, *, include_bos_eos_tag: bool = True) -> Any:
    return decoded(x, moves, lengths, include_bos_eos_tag)


@legacy_only
def crf_decoding(x: Tensor, moves: Tensor, label: Tensor | None, lengths: Tensor | None) -> Any:
    """The first two rows of `moves` score the first and last tags. With a label: where the path has it."""

    def path(scores: Tensor, wanted: Tensor | None) -> Any:
        if not (count := scores._shape[0]):
            return paddle.zeros([0], "int64")
        scores = scores + F.pad(moves[:1], [0, count - 1, 0, 0]) + F.pad(moves[1:2], [count - 1, 0, 0, 0])
        tags = decoded(scores[None], moves[2:], paddle.to_tensor([count]), False)[1][0]
        return tags if wanted is None else (tags == wanted.flatten()).astype("int64")

    labels: Any = itertools.repeat(None) if label is None else sequences_of(label, lengths)
    paths = [*map(path, sequences_of(x, lengths), labels)]
    return joined([tags[:, None] for tags in paths]) if lengths is None else padded(paths, x._shape[1])


@legacy_only
def ctc_align(
    x: Tensor, lengths: Tensor | None, *, blank: i32 = 0, merge_repeated: bool = True, padding_value: i32 = 0
) -> Any:
    """Without the blanks. If nothing is left of ragged sequences, the result is one row that holds -1."""
    rows = []
    for sequence in sequences_of(x, lengths):
        tokens = sequence.flatten().tolist()
        tokens = [token for token, _ in itertools.groupby(tokens)] if merge_repeated else tokens
        rows.append(paddle.to_tensor([token for token in tokens if token != blank], x.dtype))
    counts = [[row._shape[0]] for row in rows]
    if lengths is not None:
        return padded(rows, x._shape[1], padding_value), paddle.to_tensor(counts, x.dtype)
    return joined([row[:, None] for row in rows]) if np.any(counts) else paddle.full([1, 1], -1, x.dtype)
