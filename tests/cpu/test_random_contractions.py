"""Random products, convolutions and reductions, large enough to be split, gathered and shared among threads.

Each runs at three sets of sizes: compiled for exact sizes, compiled for symbolic ones, and then, where the
guards allow, only bound.
"""

import itertools
import os

import numpy as np
import pytest

from oarlock.devices import InputInfo
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.ir import target
from oarlock.devices.reference import Interpreter
from oarlock.graph import SizeScope, TensorType, build
from oarlock.graph.dtypes import float32, float64
from oarlock.ops import convolution, elementwise, linear, movement, reduction
from oarlock.runtime.execute.plans import Plan

SEEDS = range(int(os.environ.get("OARLOCK_TEST_PROGRAMS", 24)))


def matmul(pick):
    inner, columns = pick([1, 5, 64, 130, 1700]), pick([1, 7, 16, 70, 300])
    flip_x, flip_y, batched = pick([0, 1]), pick([0, 1]), pick([0, 1])

    def shapes():
        rows, batch, steps = pick([1, 4, 13, 96, 101]), pick([2, 3]), inner + pick([0, 0, 3])
        x, y = (rows, steps)[:: 1 - 2 * flip_x], (steps, columns)[:: 1 - 2 * flip_y]
        return [(batch, *x), (batch, *y) if batched else y, (columns,)]

    return lambda x, y, bias: [
        elementwise.maximum(linear.dot(x, y, bool(flip_x), bool(flip_y)) + bias, 0)
    ], shapes


def conv(pick):
    groups = pick([1, 1, 1, 2, 19])
    taken, made = (pick([1, 1, 2]), pick([1, 1, 3])) if groups > 2 else (pick([3, 10, 66]), pick([1, 9, 64]))
    filters = (groups * made, taken, pick([1, 2, 3]), pick([1, 3, 5]))
    attrs = {
        "groups": groups,
        "strides": (pick([1, 2, 3]), pick([1, 2])),
        "dilations": (pick([1, 1, 2]), pick([1, 1, 2])),
        "paddings": tuple((pick([0, 1, 3]), pick([0, 1, 2])) for _ in range(2)),
    }

    return _all_three(filters, attrs), lambda: [
        (pick([1, 2, 5]), groups * taken, pick([6, 17, 30]), pick([9, 14, 41])),
        filters,
    ]


def winograd(pick):
    filters = (pick([40, 64, 70]), pick([48, 64, 65]), 3, 3)
    paddings = tuple((pick([0, 1, 1, 3]), pick([0, 1, 1, 2])) for _ in range(2))
    attrs = {"groups": 1, "strides": (1, 1), "dilations": (1, 1), "paddings": paddings}
    return _all_three(filters, attrs), lambda: [
        (pick([1, 2, 5]), filters[1], pick([3, 4, 16, 27]), pick([19, 32])),
        filters,
    ]


def large_filters(pick):
    size = pick([5, 6, 7, 9])
    filters = (pick([24, 40, 64]), pick([48, 65]), size, size)
    paddings = tuple((pick([0, size // 2, size]), pick([1, size // 2])) for _ in range(2))
    attrs = {"groups": 1, "strides": (1, 1), "dilations": (1, 1), "paddings": paddings}
    return _all_three(filters, attrs), lambda: [
        (pick([1, 2]), filters[1], pick([18, 19]), pick([23, 24])),
        filters,
    ]


def few_columns(pick):
    """Tiles may be folded or in line, and what follows joins groups and squares that do not overlap."""
    groups, size, made = pick([1, 1, 3]), pick([1, 2, 2, 3]), pick([2, 4, 8, 12, 24, 40])
    filters = (groups * made, pick([4, 6, 24, 90]), size, size)
    attrs = {
        "groups": groups,
        "strides": (pick([1, size, size]),) * 2,
        "dilations": (1, 1),
        "paddings": ((0, 0),) * 2,
    }

    def there_and_back(x, weight):
        y = elementwise.maximum(convolution.conv2d(x, weight, **attrs), 0)
        return [y, convolution.conv2d_transpose(y, weight, shape=x.shape, **attrs) * x]

    return there_and_back, lambda: [
        (pick([1, 3]), groups * filters[1], pick([6, 12]), pick([6, 96, 61, 144])),
        filters,
    ]


def _all_three(filters, attrs):
    def convolutions(x, weight):
        y = convolution.conv2d(x, weight, **attrs)
        by_x = convolution.conv2d_transpose(y, weight, shape=x.shape, **attrs)
        return [y, by_x, convolution.conv2d_filter(x, y, filters=filters, **attrs)]

    return convolutions


def reduce(pick):
    axis, perm = pick([(0,), (1,), (2,), (0, 1), (0, 2), (0, 1, 2)]), pick([(0, 1, 2), (2, 0, 1), (1, 2, 0)])

    def centred(x):
        x = movement.transpose(x, perm=perm)
        shifted = x - reduction.max_(x, axis=axis, keepdim=True)
        return [reduction.sum_(y, axis=axis, keepdim=False) for y in (shifted, shifted * x)]

    return centred, lambda: [(pick([2, 3, 37]), pick([5, 200, 1501]), pick([3, 33, 70]))]


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        *itertools.product([matmul, conv, few_columns, reduce], SEEDS),
        *((winograd, n) for n in SEEDS[::3]),
        *((large_filters, n) for n in SEEDS[::7]),
    ],
)
def test_agrees_with_the_reference(kind, seed, always_compile, thresholds):
    random = np.random.default_rng(seed)

    def pick(options):
        return options[random.integers(len(options))]

    device = Cpu(pick(target.available()))
    function, shapes = kind(pick)
    for _ in range(3):
        arrays = [random.normal(size=shape).astype("float32") for shape in shapes()]
        graph, exact = (build(function, [TensorType(t, x.shape) for x in arrays]) for t in (float32, float64))
        executable = Plan(
            graph,
            tuple(InputInfo(parameter=n == 1 and kind is few_columns) for n in range(len(arrays))),
            device,
        ).run
        results = executable([device.write(x) for x in arrays], [])
        for result, expected in zip(results, Interpreter(exact)(*(x.astype("float64") for x in arrays))):
            np.testing.assert_allclose(device.read(result), expected, atol=2e-5 * max(abs(expected).max(), 1))


NARROW = 8 if target.select().lanes >= 8 else 3  # 8 channels fill two of SSE's or NEON's vectors


@pytest.mark.parametrize(("channels", "expected"), [(NARROW, False), (64, True)])
def test_winograd_serves_wide_convolutions_only(channels, expected):
    function = _all_three(
        (channels, channels, 3, 3),
        {"groups": 1, "strides": (1, 1), "dilations": (1, 1), "paddings": ((1, 1), (1, 1))},
    )
    graph = build(
        function,
        [TensorType(float32, shape) for shape in [(2, channels, 32, 32), (channels, channels, 3, 3)]],
    )
    listing = Cpu().compile(graph, (InputInfo(),) * 2, SizeScope()).listing()
    assert [f"points for conv2d{name}:" in listing for name in ("", "_transpose", "_filter")] == [
        expected
    ] * 3
