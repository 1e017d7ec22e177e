"""What the samples do not ask of the direct tier: every layout, exact results, and the memory used."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest

from oarlock import devices, paddle
from oarlock.conformance import running
from oarlock.conformance.trials import trial_on, with_gradients
from oarlock.devices.cpu.direct.routines import routine_maker
from oarlock.devices.reference import Interpreter
from oarlock.graph import OPS, TensorType, build, dtypes
from oarlock.ops.convolution import geometry
from oarlock.ops.indexing import CheckFailedError
from oarlock.process import cores

from .comparing import assert_like_reference

SPECIAL = [math.nan, math.inf, -math.inf, 0.0, -0.0]
FLOATS = pytest.mark.parametrize("dtype", dtypes.FLOATS, ids=lambda dtype: dtype.name)


def types_of(arrays):
    return tuple(None if x is None else TensorType(dtypes.of(x), x.shape) for x in arrays)


def direct(name, *arrays, **attrs):
    routine = routine_maker(OPS[name], types_of(arrays), (*attrs.items(),), ())()
    with np.errstate(all="ignore"):
        return [np.asarray(y) for y in routine.run(*(x for x in arrays if x is not None))]


def reference(name, *arrays, **attrs):
    graph = build(lambda *operands: OPS[name].results(*operands, **attrs), types_of(arrays))
    return Interpreter(graph)(*(np.array(x) for x in arrays if x is not None))


def assert_same(name, *arrays, signed=False, **attrs):
    for found, wanted in zip(direct(name, *arrays, **attrs), reference(name, *arrays, **attrs), strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        found, wanted = found.astype(np.float64), wanted.astype(np.float64)
        np.testing.assert_array_equal(found, wanted, f"{name} {attrs}")
        assert not signed or (np.signbit(found) == np.signbit(wanted))[wanted == 0].all()


def whole_numbers(rng, shape, dtype=dtypes.float32, special=0):
    """Read-only, with its axes in any order in memory, and at times with gaps or backwards."""
    order, steps = rng.permutation(len(shape)), rng.choice([1] * 10 + [2, -1], len(shape))
    memory = rng.integers(-3, 4, [shape[n] * abs(steps[n]) for n in order]).astype(dtype.numpy)
    x = memory.transpose(np.argsort(order))[*(slice(None, None, step) for step in steps), ...]
    for _ in range(special if x.size else 0):
        x[tuple(rng.integers(x.shape))] = rng.choice(SPECIAL)
    x.flags.writeable = False
    return x


def ints(rng, low, high, count=2):
    return tuple(rng.integers(low, high, count).tolist())


def peak_bytes(function):
    former = cores.set_limit(1)  # each thread has blocks of its own
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        cores.set_limit(former)


@pytest.mark.parametrize("seed", range(4))
def test_convolutions_of_whole_numbers_are_exact_and_keep_a_nan_to_its_windows(seed, thresholds):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        groups, inputs, outputs = ints(rng, 1, 4, 3)
        image = (int(rng.choice([0, 1, 1, 2, 3])), groups * inputs, *ints(rng, 5, 10))
        filters = (groups * outputs, inputs, *ints(rng, 1, 4))
        attrs = {"groups": groups, "strides": ints(rng, 1, rng.choice([2, 4])), "dilations": ints(rng, 1, 3)}
        attrs["paddings"] = ints(rng, 0, 3), ints(rng, 0, 2)
        dtype = dtypes.FLOATS[rng.integers(4)]
        x, y = (
            whole_numbers(rng, shape, dtype, 2) for shape in (image, geometry(image, filters, **attrs)[1])
        )
        weight = whole_numbers(rng, filters, dtype)
        assert_same("conv2d", x, weight, **attrs)
        assert_same("conv2d_transpose", y, weight, shape=image, **attrs)
        assert_same("conv2d_filter", x, y, filters=filters, **attrs)


def test_a_convolution_never_holds_all_its_windows():
    x, weight = np.ones((2, 8, 200, 200), np.float32), np.ones((8, 8, 5, 5), np.float32)
    attrs = {"groups": 1, "strides": (1, 1), "dilations": (1, 1), "paddings": ((2, 2), (2, 2))}
    assert peak_bytes(lambda: direct("conv2d", x, weight, **attrs)) < 3 * x.nbytes
    assert peak_bytes(lambda: direct("conv2d_filter", x, x, filters=weight.shape, **attrs)) < 3 * x.nbytes


@pytest.mark.parametrize("seed", range(2))
def test_max_pooling_finds_the_first_maximum_or_nan(seed, thresholds):
    rng = np.random.default_rng(seed)
    for size in [ints(rng, 1, 5) for _ in range(10)] + [(17, 16)]:
        x = whole_numbers(rng, (*ints(rng, 1, 3), *ints(rng, 17, 22)), special=9)
        settings = {"strides": ints(rng, 1, 4), "paddings": (ints(rng, 0, 2),) * 2, "ceil_mode": bool(seed)}
        assert_same("max_pool2d", x, kernel_size=size, **settings)


@FLOATS
def test_reductions_along_any_axes_in_any_layout(dtype, small_blocks):
    rng = np.random.default_rng(0)
    subsets = [axis for count in range(4) for axis in itertools.combinations(range(3), count)]
    for shape, axis, keepdim in itertools.product([(2, 70, 3), (1, 2, 1030)], subsets, [False, True]):
        x = whole_numbers(rng, shape, dtype, special=3 * keepdim)
        for name in "sum", "max", "min":
            assert_same(name, x, axis=axis, keepdim=keepdim)
        for name in ["argmax", "argmin"] * (len(axis) == 1):
            assert_same(name, x, axis=axis[0], keepdim=keepdim)


@pytest.mark.parametrize(
    ("shape", "axis"), [((1 << 22,), (0,)), ((1 << 20, 3), (0,)), ((999, 2, 999), (0, 2))]
)
def test_long_sums_stay_accurate(shape, axis):
    (found,) = direct("sum", np.full(shape, 0.1, np.float32), axis=axis, keepdim=False)
    np.testing.assert_allclose(found, 0.1 * math.prod(shape[n] for n in axis), 1e-6)


def test_argmax_along_a_slow_axis_makes_no_copy():
    x = np.ones((64, 1 << 15), np.float32)
    assert peak_bytes(lambda: direct("argmax", x, axis=0, keepdim=False)) < x.nbytes / 8


@FLOATS
def test_choices_keep_every_bit(dtype, small_blocks):
    rng = np.random.default_rng(0)
    x, y = (whole_numbers(rng, (7, 9), dtype, special=40) for _ in range(2))
    others = [y, y[:1], *(dtype.numpy.type(number) for number in [*SPECIAL, 2])]
    for first, second in itertools.product([x, *others], others):
        assert_same("where", rng.random(x.shape) < 0.5, first, second, signed=True)
        for name in "maximum", "minimum":
            assert_same(name, first, second, signed=True)
    assert_same("hardtanh", x, low=0.0, high=2.0, signed=True)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["uniform", "gaussian"])
@FLOATS
def test_random_numbers_have_the_bits_of_the_reference(name, dtype, seed, thresholds):
    for key in (0, 0), (-5, 2**31 - 1), (2**31 - 9, -(2**31)):
        assert_same(name, *np.int32(key), shape=(3, 101), dtype=dtype)
        stretch = np.float32([0.3, -0.7])
        assert_same(
            "stretched_draw", *np.int32(key), *stretch, shape=(303,), dtype=dtype, normal=name == "gaussian"
        )


@pytest.mark.parametrize("initializer", ["Normal", "XavierUniform"])
def test_a_parameter_is_drawn_with_no_temporary_of_its_size(initializer, cpu):
    count, fill = 1 << 22, getattr(paddle.nn.initializer, initializer)()
    paddle.ones([1], "bfloat16").item()  # it imports the dtype
    weight = paddle.create_parameter([count], "bfloat16", default_initializer=fill)
    assert 2 * count < peak_bytes(lambda: weight[0].item()) < 3 * count


@pytest.mark.parametrize("dtype", [*dtypes.HALVES, dtypes.float32], ids=lambda dtype: dtype.name)
def test_streamed_products_at_any_sizes(dtype, small_blocks):
    rng = np.random.default_rng(0)
    for rows, inner, columns in itertools.product([0, 1, 3, 9, 70], [0, 1, 37, 150], [1, 16, 83]):
        for flipped in False, True:
            x = whole_numbers(rng, (rows, inner), dtype, special=flipped)
            y = whole_numbers(rng, (columns, inner) if flipped else (inner, columns), dtype, special=2)
            assert_same("matmul", x, y, transpose_x=False, transpose_y=flipped)
    for rows, inner, flipped in itertools.product([5, 151], [1, 96, 133], [False, True]):  # in panels
        y = whole_numbers(rng, (141, inner + 3) if flipped else (inner, 144), dtype, special=2)[:, 3:]
        assert_same(
            "matmul", whole_numbers(rng, (rows, inner), dtype), y, transpose_x=False, transpose_y=flipped
        )
    for left, right in [((2, 1, 3, 20), (3, 20, 9)), ((2, 3, 20), (20, 9)), ((9, 20), (2, 20, 1))]:
        x, y = (whole_numbers(rng, shape, dtype) for shape in (left, right))
        assert_same("matmul", x, y, transpose_x=False, transpose_y=False)


@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize("dtype", [dtypes.bfloat16, dtypes.float32], ids=lambda dtype: dtype.name)
def test_weights_are_neither_copied_nor_widened(dtype, rows):
    x, weights = np.ones((rows, 2048), dtype.numpy), np.ones((2048, 4096), dtype.numpy)

    def multiply():
        direct("matmul", x, weights, transpose_x=False, transpose_y=False)
        direct("matmul", weights, x, transpose_x=True, transpose_y=True)

    multiply()  # it may load code
    assert peak_bytes(multiply) < weights.nbytes / 2


@pytest.mark.parametrize("axis", range(3))
def test_rows_are_added_and_taken_in_any_layout(axis, small_blocks):
    rng = np.random.default_rng(axis)
    for shape in [(4, 5, 3), (2, 1, 30), (3, 3, 0)] * 4:
        x, index = whole_numbers(rng, shape), rng.integers(-1, 6, 9 * bool(shape[axis]))
        rows = whole_numbers(rng, (*shape[:axis], len(index), *shape[axis + 1 :]), special=2)
        assert_same("put_rows", x, index, rows, axis=axis, accumulate=True)
        assert_same("take_rows", x, index, axis=axis)


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
@pytest.mark.parametrize("index", [[-3, 2], [-4, 0], [3, -1], [-9, 7, 5], [0, 1], []])
def test_indices_are_checked_as_the_bodies_do(index, dtype):
    def outcome(run, name, *arrays, **attrs):
        try:
            return run(name, *arrays, **attrs)[0].tolist()
        except CheckFailedError as failure:
            return failure.kind, str(failure)

    x, index = np.arange(6, dtype=np.float32).reshape(3, 2), np.array(index, dtype)
    for call, attrs in [
        (("gather", x, index), {"axis": 0}),
        (("take_along_axis", x, index[:, None]), {"axis": 0}),
        (("embedding", index, x), {"padding_idx": None}),
    ]:
        assert outcome(direct, *call, **attrs) == outcome(reference, *call, **attrs)


@pytest.mark.parametrize("ignore_index", [-100, 1])
@pytest.mark.parametrize("shape", [(2, 3, 40), (40,), (0, 40), (0, 0)])
def test_cross_entropy_with_some_or_all_rows_ignored(shape, ignore_index, small_blocks):
    rng, attrs = np.random.default_rng(0), {"soft_label": False, "use_softmax": True, "smoothing": 0.0}
    attrs |= {"axis": len(shape) - 1, "ignore_index": ignore_index}
    for reduction, classes in itertools.product(
        ["none", "sum", "mean"], [[ignore_index, 0, 39], [ignore_index]]
    ):
        operands = [whole_numbers(rng, shape), np.asarray(rng.choice(classes, shape[:-1])), None]
        trial = with_gradients(trial_on(OPS["cross_entropy"], operands, attrs | {"reduction": reduction}))
        assert_like_reference(trial, running.run(trial, devices.find("cpu"), "direct"))
