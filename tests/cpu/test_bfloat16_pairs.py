"""Products of bfloat16 by the processor's dot-product instruction.

Where the processor lacks it, a model of that one instruction stands in, and the rest of the kernel is real.
"""

import llvmlite.binding as llvm
import numpy as np
import pytest

import oarlock
from oarlock import paddle
from oarlock.devices import InputInfo
from oarlock.devices.cpu import compiler
from oarlock.devices.cpu.codegen import functions, product
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import jit
from oarlock.graph import SizeScope, TensorType, build
from oarlock.graph.dtypes import bfloat16
from oarlock.ops import linear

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
        monkeypatch.setattr(product, "add_pairs", modelled)


@pytest.mark.usefixtures("pairs")
@pytest.mark.parametrize(
    ("function", "shapes", "paired"),
    [
        (paddle.matmul, [(13, 130), (130, 37)], True),
        (paddle.matmul, [(3, 9, 6), (3, 6, 70)], True),
        (paddle.matmul, [(5, 3406), (3406, 18)], True),
        (lambda x, y: x[:, 1:-2] @ y.T, [(7, 21), (9, 18)], True),
        (paddle.matmul, [(13, 131), (131, 37)], False),
        (lambda x, y: x.T @ y, [(20, 14), (20, 9)], False),
        (lambda x, y: F.conv2d(x, y, stride=2, padding=1), [(2, 10, 9, 11), (13, 10, 3, 3)], True),
        (lambda x, y: F.conv2d(x, y, groups=2), [(3, 12, 1, 1), (6, 6, 1, 1)], True),
        (lambda x, y: F.conv2d_transpose(x, y, stride=2), [(2, 8, 5, 4), (8, 7, 3, 3)], True),
        (F.conv2d, [(1, 3, 9, 9), (8, 3, 2, 2)], False),
    ],
)
def test_products_are_right_in_pairs(function, shapes, paired):
    random = np.random.default_rng(0)
    operands = [paddle.to_tensor(random.normal(size=shape)).astype("bfloat16") for shape in shapes]
    expected = function(*(x.astype("float64") for x in operands)).numpy()
    with oarlock.observe() as seen:
        found = function(*operands).astype("float32").numpy()
    np.testing.assert_allclose(found, expected, rtol=2**-8, atol=1e-4)
    assert (" = pair(" in seen.compilations[0].kernels) == paired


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
