"""Products with weights of a few bits, which are widened in registers and nowhere else."""

import os
import tracemalloc

import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.ir import target
from oarlock.paddle.nn import quant
from oarlock.runtime.tensor import state

DEPTH, COLUMNS, GROUP = 320, 272, 64
TOLERANCES = {"float32": 1e-5, "float16": 2**-9, "bfloat16": 2**-6}
_rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def inference():
    with paddle.no_grad():
        yield


def parameter(array):
    made = paddle.create_parameter(
        array.shape, array.dtype.name, default_initializer=paddle.nn.initializer.Constant(0)
    )
    made.set_value(array)
    made.numpy()
    return made


def codes(*shape, dtype="int8"):
    return _rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def scales(*shape):
    return _rng.uniform(0.5, 1, shape).astype("float32") / 64


def grouped(m, whole, scale):
    return (whole.reshape([-1, GROUP, COLUMNS]) * scale).reshape([DEPTH, COLUMNS])


def nibbles(m, c, dtype):
    return [m.bitwise_and(c, 15).astype(dtype), m.bitwise_right_shift(c, 4).astype(dtype)]


class NumPy:
    bitwise_and, bitwise_right_shift, stack, concat = np.bitwise_and, np.right_shift, np.stack, np.concatenate


class Paddle:
    stack, concat = map(staticmethod, (paddle.stack, paddle.concat))
    bitwise_and, bitwise_right_shift = staticmethod(lambda x, y: x & y), staticmethod(lambda x, y: x >> y)


BY_GROUP = scales(DEPTH // GROUP, 1, COLUMNS)
# Each has the matrix as a formula, and that formula's arrays.
FORMULAS = {
    "by column": (lambda m, t, c, s: c.astype(t) * s, codes(DEPTH, COLUMNS), scales(COLUMNS)),
    "transposed": (lambda m, t, c, s: (c.astype(t) * s).T, codes(COLUMNS, DEPTH), scales(COLUMNS, 1)),
    "zero point": (
        lambda m, t, c, s, zero: grouped(m, (c.astype(t).reshape([-1, GROUP, COLUMNS]) - zero.astype(t)), s),
        codes(DEPTH, COLUMNS, dtype="uint8"), BY_GROUP, codes(*BY_GROUP.shape, dtype="uint8"),
    ),
    "transposed groups": (
        lambda m, t, c, s: (c.astype(t).reshape([COLUMNS, -1, GROUP]) * s).reshape([COLUMNS, DEPTH]).T,
        codes(COLUMNS, DEPTH), scales(COLUMNS, DEPTH // GROUP, 1),
    ),
    "nibbles along the depth": (
        lambda m, t, c, s: grouped(m, m.stack(nibbles(m, c, t), 1) - 8, s),
        codes(DEPTH // 2, COLUMNS, dtype="uint8"), BY_GROUP,
    ),
    "nibbles along the columns": (
        lambda m, t, c, s: grouped(m, m.stack(nibbles(m, c, t), 2) - 8, s),
        codes(DEPTH, COLUMNS // 2, dtype="uint8"), BY_GROUP,
    ),
    "transposed halves": (
        lambda m, t, c, s: ((m.concat(nibbles(m, c, t), 1) - 8) * s).T,
        codes(COLUMNS, DEPTH // 2, dtype="uint8"), scales(COLUMNS, 1),
    ),
    "eight in a word": (
        lambda m, t, c, s, shifts: grouped(m, m.bitwise_and(c >> shifts, 15).astype(t), s),
        codes(DEPTH // 8, 1, COLUMNS, dtype="int32"), BY_GROUP, np.arange(0, 32, 4, "int32")[:, None],
    ),
}  # fmt: skip


def check(product, matrix, rows, dtype):
    """The result is right, and neither tier holds the matrix in floats, even for a moment."""
    x = paddle.to_tensor(_rng.normal(size=(rows, DEPTH))).astype(dtype)
    expected = x.astype("float64").numpy() @ matrix
    with oarlock.observe() as seen:
        found = product(x).astype("float64").numpy()
    np.testing.assert_allclose(found, expected, atol=TOLERANCES[dtype] * abs(expected).max())
    assert max(kernel.bytes for kernel in seen.kernels.values()) < 2 * matrix.size
    assert not any("(cached)" in compilation.kernels for compilation in seen.compilations)
    product(x).numpy()
    tracemalloc.start()
    product(x).numpy()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * matrix.size


@pytest.mark.usefixtures("each_tier")
@pytest.mark.parametrize(("rows", "dtype"), [(1, "float32"), (3, "bfloat16"), (13, "float16")])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_of_codes_is_never_stored(name, rows, dtype):
    formula, *arrays = FORMULAS[name]
    held = [parameter(x) if x.dtype.kind != "f" else parameter(x).astype(dtype) for x in arrays]
    [x.numpy() for x in held]
    check(lambda x: x @ formula(Paddle, dtype, *held), formula(NumPy, "float64", *arrays), rows, dtype)


@pytest.mark.usefixtures("each_tier")
@pytest.mark.parametrize("rows", [1, 13])
@pytest.mark.parametrize(
    ("bits", "group", "arch", "dtype"),
    [
        (8, -1, 80, "float32"), (8, 128, 80, "bfloat16"), (4, -1, 80, "float16"), (4, 64, 80, "float32"),
        (8, 64, 70, "float32"), (4, -1, 70, "bfloat16"),
    ],
)  # fmt: skip
def test_paddles_codes_are_read_where_they_lie(bits, group, arch, dtype, rows):
    weight, algo = (
        paddle.to_tensor(_rng.normal(size=(DEPTH, COLUMNS))).astype(dtype),
        f"weight_only_int{bits}",
    )
    made = quant.weight_quantize(weight, algo, group_size=group)
    matrix = quant.weight_dequantize(*made, algo, "float64", group).numpy()
    c, s = (
        parameter(x.numpy()) if n == 0 else x
        for n, x in enumerate(quant.weight_quantize(weight, algo, arch, group))
    )
    check(lambda x: quant.weight_only_linear(x, c, None, s, f"int{bits}", arch, group), matrix, rows, dtype)


def rearranged(seed, m, x, shape):
    """Cut, shuffled and joined at random, in the same way for NumPy and for Paddle."""
    rng = np.random.default_rng(seed)
    parts = [*rng.permutation([2, 2, 2, 4, 16]).tolist(), int(np.prod(x.shape)) // 512]
    x = x.reshape(parts).transpose(rng.permutation(6).tolist() if rng.random() < 0.7 else [*range(6)])
    return m.stack(nibbles(m, x, "float32"), int(rng.integers(7))).reshape(shape)


@pytest.mark.usefixtures("guarded")
@pytest.mark.parametrize("isa", target.available())
@pytest.mark.parametrize("seed", range(int(os.environ.get("OARLOCK_TEST_PROGRAMS", "8"))))
def test_any_arrangement_of_codes(seed, isa):
    rng = np.random.default_rng(seed)
    batch, rows, flips = [2] * (seed % 3 == 0), int(rng.choice([1, 3, 11])), (rng.random(2) < 0.4).tolist()
    shape = [*batch, *rng.permutation([64, int(rng.choice([32, 128, 2048]))]).tolist()]
    c = rng.integers(0, 256, np.prod(shape) // 2, "uint8")
    s = rng.random([*batch, *[[shape[-2], 1], [1, shape[-1]]][seed % 2]], "float32")
    matrix = rearranged(seed, NumPy, c, shape) * s
    matrix = matrix.swapaxes(-1, -2) if flips[1] else matrix
    x = rng.normal(size=(rows, matrix.shape[-2])).astype("float32")
    with state.on(Cpu(isa=isa)), oarlock.observe() as seen:
        left, c, s = map(paddle.to_tensor, (x.T if flips[0] else x, c, s))
        found = paddle.matmul(left, rearranged(seed, Paddle, c, shape) * s, *flips).numpy()
    np.testing.assert_allclose(found, x @ matrix, atol=1e-5 * abs(x @ matrix).max())
    assert "in place" in seen.compilations[-1].kernels


@pytest.mark.usefixtures("each_tier")
def test_complex_weights_are_left_to_numpy():
    c, x = codes(DEPTH, COLUMNS), np.full((2, DEPTH), 1j, "complex64")
    found = paddle.to_tensor(x) @ paddle.to_tensor(c).astype("float32").astype("complex64")
    np.testing.assert_array_equal(found.numpy(), x @ c)


@pytest.mark.usefixtures("each_tier")
def test_a_matrix_that_the_program_holds_is_still_made():
    c, s, x = codes(DEPTH, COLUMNS), scales(COLUMNS), np.ones((2, DEPTH), "float32")
    matrix = paddle.to_tensor(c).astype("float32") * paddle.to_tensor(s)
    np.testing.assert_allclose((paddle.to_tensor(x) @ matrix).numpy(), x @ (c * s), atol=1e-3)
    np.testing.assert_array_equal(matrix.numpy(), c * s)
