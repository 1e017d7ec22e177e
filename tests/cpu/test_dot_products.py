"""Products of bfloat16 and of bytes by the processor's dot-product instructions.

Where the processor lacks that for bfloat16, a model of it stands in, and the rest of the kernel is real.
"""

import llvmlite.binding as llvm
import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices import InputInfo
from oarlock.devices.cpu import compiler
from oarlock.devices.cpu.codegen import dots, functions
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.ir.dots import BFLOAT16_PAIRS
from oarlock.devices.cpu.native import jit
from oarlock.graph import SizeScope, TensorType, build
from oarlock.graph.dtypes import bfloat16, int8
from oarlock.ops import linear
from oarlock.runtime.tensor import state

pytestmark = pytest.mark.usefixtures("always_compile")
F = paddle.nn.functional


def modelled(x, y, total):
    total = functions.fma(*(functions.float_of(pairs & -(1 << 16)) for pairs in (x, y)), total)
    return functions.fma(*(functions.float_of(pairs << 16) for pairs in (x, y)), total)


@pytest.fixture
def pairs(monkeypatch, tmp_path):
    if not target.select().multiplies_pairs:
        monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
        monkeypatch.setattr(target.Target, "multiplies_pairs", True)
        monkeypatch.setitem(dots.ADD, BFLOAT16_PAIRS, modelled)


def filter_gradient(x, y, **options):
    weight = paddle.zeros([y.shape[1], x.shape[1], 2, 2], x.dtype)
    weight.stop_gradient = False
    return paddle.grad(F.conv2d(x, weight, **options), weight, y)[0]


PRODUCTS = pytest.mark.parametrize(
    ("function", "shapes", "in_words"),
    [
        (paddle.matmul, [(13, 130), (130, 37)], True),
        (paddle.matmul, [(3, 9, 6), (3, 6, 70)], True),
        (paddle.matmul, [(5, 7406), (7406, 18)], True),
        (lambda x, y: x[:, 1:-2] @ y.T, [(7, 21), (9, 18)], True),
        (paddle.matmul, [(13, 131), (131, 37)], True),
        (lambda x, y: x.T @ y, [(21, 14), (21, 9)], True),
        (lambda x, y: x.T @ y, [(40, 96), (40, 300)], True),
        (paddle.matmul, [(13, 40), (40, 1)], False),
        (lambda x, y: F.conv2d(x, y, stride=2, padding=1), [(2, 10, 9, 11), (13, 10, 3, 3)], True),
        (F.conv2d, [(2, 7, 5, 6), (24, 7, 1, 1)], True),
        (lambda x, y: F.conv2d(x, y, groups=2), [(3, 16, 1, 1), (6, 8, 1, 1)], True),
        (lambda x, y: F.conv2d(x, y, groups=2), [(3, 14, 2, 2), (6, 7, 1, 1)], False),
        (lambda x, y: F.conv2d(x, y, groups=20, padding=1), [(2, 20, 9, 30), (20, 1, 3, 3)], False),
        (lambda x, y: F.conv2d_transpose(x, y, stride=2), [(2, 9, 5, 4), (9, 7, 3, 3)], True),
        (F.conv2d, [(1, 3, 9, 9), (8, 3, 2, 2)], True),
        (F.conv2d, [(1, 1, 9, 9), (8, 1, 3, 3)], False),
        (lambda x, y: F.conv2d_transpose(x, y, stride=2), [(2, 3, 3, 50), (3, 7, 2, 2)], True),
        (lambda x, y: F.conv2d_transpose(x, y, stride=2), [(2, 2, 5, 4), (2, 7, 3, 3)], True),
        (lambda x, y: filter_gradient(x, y, padding=1), [(5, 9, 4, 6), (5, 20, 5, 7)], True),
        (filter_gradient, [(4, 3, 4, 6), (4, 20, 3, 5)], True),
    ],
)


@pytest.mark.usefixtures("pairs", "guarded")
@PRODUCTS
def test_products_are_right_in_pairs(function, shapes, in_words):
    random = np.random.default_rng(0)
    operands = [paddle.to_tensor(random.normal(size=shape)).astype("bfloat16") for shape in shapes]
    expected = function(*(x.astype("float64") for x in operands)).numpy()
    with oarlock.observe() as seen:
        found = function(*operands).astype("float32").numpy()
    np.testing.assert_allclose(found, expected, rtol=2**-8, atol=1e-4)
    assert (", vdpbf16ps)" in seen.compilations[0].kernels) == in_words


@pytest.mark.usefixtures("guarded")
@pytest.mark.parametrize("isa", target.available())
@PRODUCTS
def test_products_of_widened_bytes_are_exact(function, shapes, in_words, isa):
    """The extremes would saturate an instruction that adds in 16 bits."""
    random = np.random.default_rng(0)
    arrays = [random.choice(np.int8([-128, -128, 127, 127, 3, -77, 0]), shape) for shape in shapes]
    expected = function(*(paddle.to_tensor(x.astype("float64")) for x in arrays)).numpy()
    with state.on(Cpu(isa=isa)), oarlock.observe() as seen:
        found = function(*(paddle.to_tensor(x).astype("float32") for x in arrays)).numpy()
    np.testing.assert_array_equal(found, expected)
    if dot := target.select(isa).dot(int8):
        assert (f", {dot})" in seen.compilations[0].kernels) == in_words


@pytest.mark.usefixtures("pairs")
def test_auto_cast_takes_effect():
    layer = paddle.nn.Linear(16, 8)
    with paddle.amp.auto_cast(dtype="bfloat16"):
        result = layer(paddle.ones([4, 16]))
    result.sum().backward()
    assert result.dtype is paddle.bfloat16
    np.testing.assert_array_equal(layer.weight.grad.numpy(), np.full((16, 8), 4))


def test_auto_cast_has_no_effect_without_the_instruction(monkeypatch):
    monkeypatch.setattr(target.Target, "multiplies_pairs", False)
    with pytest.warns(UserWarning, match="no effect"), paddle.amp.auto_cast(dtype="bfloat16"):
        assert (paddle.ones([4, 16]) @ paddle.ones([16, 8])).dtype is paddle.float32


@pytest.mark.skipif(not llvm.get_process_triple().startswith("x86_64"), reason="LLVM is set up for the host")
def test_the_instruction_is_what_llvm_emits(monkeypatch):
    zen4, assembly = target.Target("avx512", 64, 32, "znver4", "+avx512bf16"), []

    def assemble(text, _, generate):
        assembly.append(jit._machine(zen4).emit_assembly(llvm.parse_assembly(generate())))

    monkeypatch.setattr(jit, "load", assemble)
    graph = build(linear.dot, [TensorType(bfloat16, shape) for shape in [(48, 64), (64, 64)]])
    compiler.compile_graph(graph, [InputInfo()] * 2, SizeScope(), zen4)
    assert "vdpbf16ps" in assembly[-1] and "vfmadd" not in assembly[-1]
