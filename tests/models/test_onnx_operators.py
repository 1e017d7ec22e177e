"""Every operator's samples are written as ONNX, and give in ONNX Runtime what the reference does."""

import contextlib

import numpy as np
import pytest

from oarlock.conformance.samples import RECORDS
from oarlock.devices.reference import Interpreter
from oarlock.export.onnx import lowering
from oarlock.graph import OPS, SizeScope, TensorType, build, dtypes
from oarlock.ops.elementwise import complex_, imag, real
from oarlock.paddle._opset import writing
from oarlock.passes.resizing import retype, split_sizes

from .in_onnx_runtime import Written

REFUSED = """binomial cholesky complex_function ctc eig eigh erfinv i0 i0e i1 i1e incomplete_gamma lgamma lu
lu_permutation nextafter poisson polygamma qr solve standard_gamma svd transducer triangular_solve"""
REFUSED = set(REFUSED.split())
NOT_IN_FLOAT64 = {"det", "roi_pool", "roi_argmax"}
WRITTEN = [name for name in OPS if name not in REFUSED]
WITH_RULES = [name for name in WRITTEN if OPS[name] in lowering.RULES]
OTHER_DTYPES = {dtypes.float64: 1e-4, dtypes.float16: 1e-2, dtypes.bfloat16: 5e-2}  # with their tolerances
OTHER_DTYPES |= dict.fromkeys([dtypes.int64, dtypes.uint8, dtypes.bool_], 0)


def sample(record, case, dtype):
    """The case's graph and inputs. Complex numbers go in and come out in parts, and bfloat16 as float32."""
    rng = np.random.default_rng(0)
    drawn = [x and x.draw(rng, dtype) for x in case.operands]
    parts = [
        [] if x is None else [x.real.copy(), x.imag.copy()] if np.iscomplexobj(x) else [x] for x in drawn
    ]
    arrays = [x.astype("float32") if dtypes.of(x) is dtypes.bfloat16 else x for each in parts for x in each]

    def call(*inputs):
        left = iter(inputs)
        operands = [
            complex_(next(left), next(left)) if len(x) == 2 else next(left) if x else None for x in parts
        ]
        operands = [x and OPS["cast"](x, dtype=dtypes.of(array)) for x, array in zip(operands, drawn)]
        results = record.op.results(*operands, **case.attrs_for(dtype)) or inputs
        results = [x for y in results for x in ([real(y), imag(y)] if y.dtype.kind == "complex" else [y])]
        return [OPS["cast"](y, dtype=dtypes.float32) if y.dtype is dtypes.bfloat16 else y for y in results]

    return build(call, [TensorType(dtypes.of(x), x.shape) for x in arrays]), arrays


def tame_samples(name):
    record = RECORDS[name]
    return [sample(record, case, record.main_dtype) for case in record.cases if case.tame]


def written(graph, folder, opset=None):
    inputs = {f"x{n}": value for n, value in enumerate(graph.inputs)}
    writing.write_onnx(folder / "model.onnx", graph, inputs, {}, opset=opset)
    return Written(folder / "model.onnx")


def assert_agrees(model, graph, arrays, tolerance=1e-4):
    for found, wanted in zip(model(*arrays), Interpreter(graph)(*arrays), strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), graph
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=str(graph))
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=str(graph))


def opened(graph):
    """The graph with a symbol for each of its inputs' sizes that the operator lets be unknown."""
    own, scope, symbols, result = split_sizes(graph, ())[1], SizeScope(), {}, graph
    for size in sorted({n for x in graph.inputs for n in x.shape if n > 1}):
        more = symbols | {size: scope.symbol()}
        with contextlib.suppress(TypeError, ValueError):
            result, symbols = retype(graph, [more.get(n, n) for n in own]), more
    return result


@pytest.mark.parametrize("name", WRITTEN)
def test_an_operator_with_known_and_unknown_sizes(name, tmp_path):
    for graph, arrays in tame_samples(name):
        for form in {graph, graph if name == "spread_regions" else opened(graph)}:  # its bins must be known
            assert_agrees(written(form, tmp_path), graph, arrays)


@pytest.mark.parametrize("name", WITH_RULES)
def test_an_operator_in_other_dtypes(name, tmp_path):
    record = RECORDS[name]
    for dtype in OTHER_DTYPES:
        if dtype in record.dtypes and (dtype is not dtypes.float64 or name not in NOT_IN_FLOAT64):
            graph, arrays = sample(record, record.cases[0], dtype)
            assert_agrees(written(graph, tmp_path), graph, arrays, OTHER_DTYPES[dtype])


@pytest.mark.parametrize(
    "name", ["add", "multiply", "divide", "abs", "exp", "log", "equal", "matmul", "cast"]
)
def test_arithmetic_on_complex_numbers(name, tmp_path):
    graph, arrays = sample(RECORDS[name], RECORDS[name].cases[0], dtypes.complex64)
    assert_agrees(written(graph, tmp_path), graph, arrays)


@pytest.mark.parametrize("opset", [9, 11, 13, 21])
def test_another_opset_is_written_or_refused(opset, tmp_path):
    refused = set()
    for name in WITH_RULES:
        graph, arrays = sample(record := RECORDS[name], record.cases[0], record.main_dtype)
        try:
            model = written(graph, tmp_path, opset)
        except NotImplementedError as error:
            assert f"opset {opset} cannot express" in str(error)
            refused.add(name)
            continue
        assert model.opset == opset
        assert_agrees(model, graph, arrays)
    assert refused.isdisjoint(
        ["conv2d", "batch_norm", "layer_norm", "softmax", "avg_pool2d", "gelu", "matmul"]
    )
    assert bool(refused) == (opset < 18)


@pytest.mark.parametrize("name", sorted(REFUSED))
def test_an_operator_that_onnx_lacks_is_refused_by_name(name, tmp_path):
    with pytest.raises(NotImplementedError, match=rf"ONNX cannot express these operators: {name}$"):
        written(tame_samples(name)[0][0], tmp_path)
    assert not any(tmp_path.iterdir())
