"""Every operator's samples are written as models, and those give what the reference does."""

from pathlib import Path

import numpy as np
import pytest

from oarlock import paddle
from oarlock.conformance.samples import RECORDS
from oarlock.devices.reference import Interpreter
from oarlock.export.paddle_rules import RULES
from oarlock.graph import OPS, Composite, TensorType, build, dtypes
from oarlock.paddle._opset import writing

# Their operations take no key, so only the types can agree. tests/tensor/test_random.py judges the numbers.
DRAWN_ANEW = ("poisson_float", "standard_gamma_float", "binomial_float")


def written_samples(name, folder, dtype=None):
    """For each case: the prefix of its model, its inputs and the reference's results."""
    record = RECORDS[name]
    cases = record.cases[:1] if dtype else [case for case in record.cases if case.tame]
    dtype = dtype or record.main_dtype
    for number, case in enumerate(cases):
        rng = np.random.default_rng(number)
        arrays = [x and x.draw(rng, dtype) for x in case.operands]
        types = [None if x is None else TensorType(dtypes.of(x), x.shape) for x in arrays]
        graph = build(lambda *xs, case=case: record.op.results(*xs, **case.attrs_for(dtype)) or xs, types)
        prefix, arrays = f"{folder}/{name}_{dtype.name}_{number}", [x for x in arrays if x is not None]
        writing.write(prefix, graph, {f"x{n}": value for n, value in enumerate(graph.inputs)}, {})
        yield prefix, arrays, Interpreter(graph)(*arrays)


def assert_same(found, wanted, prefix):
    assert not isinstance(found, str), f"{prefix}: {found}"
    for x, y in zip(map(dtypes.from_bits, found), wanted, strict=True):
        assert (x.dtype, x.shape) == (y.dtype, y.shape), prefix
        if Path(prefix).name.startswith(DRAWN_ANEW):
            continue
        tolerance = 1e-2 if y.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(x.astype(complex), y.astype(complex), tolerance, tolerance, err_msg=prefix)


def other_dtypes(name):
    some = (dtypes.float64, dtypes.float16, dtypes.int64, dtypes.int32, dtypes.uint8, dtypes.bool_)
    record = RECORDS[name]
    return [x for x in some if x in record.dtypes and x is not record.main_dtype and record.op in RULES]


def test_every_primitive_has_a_rule():
    lacking = {name for name, op in OPS.items() if not isinstance(op, Composite) and op not in RULES}
    assert lacking == {"if", "while"}  # the writer walks into those itself, as the next test shows


@pytest.mark.parametrize("name", OPS)
def test_an_operator_survives_being_written_and_read(name, tmp_path):
    for dtype in (None, *other_dtypes(name)):
        for prefix, arrays, wanted in written_samples(name, tmp_path, dtype):
            found = paddle.jit.load(prefix)(*arrays)
            assert_same([y.numpy() for y in (found if isinstance(found, list) else [found])], wanted, prefix)


@pytest.mark.parametrize("name", OPS)
def test_the_real_paddle_runs_an_operator(name, tmp_path, real_paddle):
    samples = [x for dtype in (None, *other_dtypes(name)) for x in written_samples(name, tmp_path, dtype)]
    # Its predictor cannot hand out bfloat16, and neither takes nor gives complex numbers.
    samples = [x for x in samples if dtypes.bfloat16 not in map(dtypes.of, x[2])]
    if any(np.iscomplexobj(x) for _, given, wanted in samples for x in (*given, *wanted)):
        results = [real_paddle("load_and_call", prefix, given) for prefix, given, _ in samples]
    else:
        results = real_paddle("run", [x[:2] for x in samples])
    for (prefix, _, wanted), found in zip(samples, results):
        assert_same(found, wanted, prefix)
