"""Samples of convolution and its adjoints."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from oarlock.conformance.operands import SPOILED, Operand, between, tensor
from oarlock.conformance.records import Case, case, record
from oarlock.graph import Array
from oarlock.graph.dtypes import int8
from oarlock.ops import convolution as ops
from oarlock.ops.windows import Ints, Paddings

_SAME = ((1, 1), (1, 1))


def _small(shape: Any) -> Operand:
    return tensor(*shape, domain=between(-1, 1))


class _Setting(NamedTuple):
    image: Ints
    filters: Ints
    paddings: Paddings = ((0, 0), (0, 0))
    strides: Ints = (1, 1)
    dilations: Ints = (1, 1)
    groups: int = 1

    @property
    def attrs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields[2:]}

    @property
    def convolved(self) -> Operand:
        return _small(ops.geometry(self.image, self.filters, **self.attrs)[1])

    def forward(self) -> Case:
        return case(_small(self.image), _small(self.filters), **self.attrs)

    def to_image(self) -> Case:
        return case(self.convolved, _small(self.filters), shape=self.image, **self.attrs)

    def to_filters(self) -> Case:
        return case(_small(self.image), self.convolved, filters=self.filters, **self.attrs)


def _taps(
    image: Ints,
    filters: Ints,
    convolved: Ints,
    groups: int,
    strides: Ints,
    dilations: Ints,
    paddings: Paddings,
) -> Iterator[tuple[Any, Any, Any]]:
    """The definition: each output pixel, filter cell and image pixel that meet, as indices."""
    made, taken = filters[0] // groups, filters[1]
    for group, row, column, i, j in np.ndindex(groups, *convolved[2:], *filters[2:]):
        y = row * strides[0] + i * dilations[0] - paddings[0][0]
        x = column * strides[1] + j * dilations[1] - paddings[1][0]
        if 0 <= y < image[2] and 0 <= x < image[3]:
            outs, ins = slice(group * made, (group + 1) * made), slice(group * taken, (group + 1) * taken)
            yield np.s_[:, outs, row, column], np.s_[outs, :, i, j], np.s_[:, ins, y, x]


def _conv2d(x: Array, weight: Array, **attrs: Any) -> Array:
    axes = zip(x.shape[2:], weight.shape[2:], attrs["paddings"], attrs["dilations"], attrs["strides"])
    pixels = [len(range(0, n + sum(pads) - (k - 1) * gap, stride)) for n, k, pads, gap, stride in axes]
    y = np.zeros((len(x), len(weight), *pixels))
    for out, cell, pixel in _taps(x.shape, weight.shape, y.shape, **attrs):
        y[out] += x[pixel] @ weight[cell].T
    return y


def _conv2d_transpose(y: Array, weight: Array, shape: Ints, **attrs: Any) -> Array:
    x = np.zeros(shape)
    for out, cell, pixel in _taps(shape, weight.shape, y.shape, **attrs):
        x[pixel] += y[out] @ weight[cell]
    return x


def _conv2d_filter(x: Array, y: Array, filters: Ints, **attrs: Any) -> Array:
    weight = np.zeros(filters)
    for out, cell, pixel in _taps(x.shape, filters, y.shape, **attrs):
        weight[cell] += y[out].T @ x[pixel]
    return weight


_PLAIN = _Setting((2, 5, 6, 9), (19, 5, 3, 3), _SAME)
_UNEVEN = _Setting((2, 6, 9, 11), (10, 3, 3, 2), ((2, 0), (1, 3)), (2, 3), (1, 2), groups=2)
_DEPTHWISE = _Setting((2, 19, 7, 9), (19, 1, 3, 3), _SAME, groups=19)
_EMPTY = _Setting((0, 3, 4, 4), (2, 3, 3, 3))
# The gradients of these run both adjoints, which therefore need few cases of their own.
_SETTINGS = [
    _PLAIN,
    _UNEVEN,
    _DEPTHWISE,
    _EMPTY,
    _Setting((1, 32, 8, 16), (64, 32, 3, 3), _SAME),  # whole tiles
    _Setting((2, 17, 8, 15), (67, 17, 3, 3), _SAME, (2, 2)),
    _Setting((1, 3, 15, 18), (16, 3, 7, 7), ((3, 3), (3, 3)), (2, 2)),
    _Setting((2, 4, 9, 10), (7, 4, 3, 3), ((2, 2), (2, 2)), dilations=(2, 3)),
    _Setting((2, 33, 5, 7), (35, 33, 1, 1)),
    _Setting((2, 18, 6, 7), (20, 18, 1, 1), strides=(2, 2)),
    _Setting((1, 2, 2, 3), (3, 2, 1, 1), ((2, 1), (0, 2))),  # some windows see only padding
    _Setting((2, 35, 8, 9), (35, 1, 5, 3), ((2, 1), (1, 0)), (2, 2), (1, 2), groups=35),
    _Setting((2, 5, 6, 7), (15, 1, 3, 3), _SAME, groups=5),  # a channel multiplier
    _Setting((1, 261, 3, 4), (5, 261, 3, 3), _SAME),  # a long inner size
    _Setting((2, 3, 1, 37), (4, 3, 1, 5), ((0, 0), (2, 2))),  # one row
    _Setting((3, 1, 5, 5), (1, 1, 5, 5)),  # one channel, one pixel
]

record(
    ops.conv2d,
    *(setting.forward() for setting in _SETTINGS),
    case(tensor(*_PLAIN.image, domain=SPOILED), _small(_PLAIN.filters), **_PLAIN.attrs),
    expected=_conv2d,
    invalid=[
        _Setting((1, 3, 4, 4), (2, 4, 3, 3)).forward(),
        _Setting((1, 4, 4, 4), (3, 2, 3, 3), groups=2).forward(),
        _Setting((1, 3, 2, 2), (2, 3, 3, 3)).forward(),
        _Setting((3, 4, 4), (2, 3, 3, 3)).forward(),
        _PLAIN._replace(strides=(0, 1)).forward(),
        _PLAIN._replace(paddings=((-1, 0), (0, 0))).forward(),
        case(tensor(*_PLAIN.image), tensor(*_PLAIN.filters, dtype=int8), **_PLAIN.attrs),
    ],
)
_UPSAMPLING = _Setting((2, 5, 9, 10), (18, 5, 2, 2), strides=(2, 2))  # the last row is never reached
record(
    ops.conv2d_transpose,
    *(setting.to_image() for setting in (_PLAIN, _UNEVEN, _DEPTHWISE, _UPSAMPLING, _EMPTY)),
    expected=_conv2d_transpose,
    invalid=[case(tensor(2, 19, 6, 8), tensor(*_PLAIN.filters), shape=_PLAIN.image, **_PLAIN.attrs)],
)
record(
    ops.conv2d_filter,
    *(setting.to_filters() for setting in (_PLAIN, _UNEVEN, _DEPTHWISE, _EMPTY)),
    expected=_conv2d_filter,
    invalid=[case(tensor(*_PLAIN.image), tensor(2, 19, 6, 8), filters=_PLAIN.filters, **_PLAIN.attrs)],
)
