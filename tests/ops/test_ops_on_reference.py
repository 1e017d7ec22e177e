"""What the records say about the operators themselves, whatever the device."""

import functools
import pickle

import numpy as np
import pytest

from oarlock import devices
from oarlock.conformance import judging, running
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.trials import trial_of, trial_on, with_gradients
from oarlock.graph import OPS, Primitive
from oarlock.graph.dtypes import complex128, float64
from oarlock.ops.indexing import CheckFailedError
from oarlock.passes.decomposition import decompose

from . import comparing

REFERENCE = devices.find("reference")


def cases(keep, field="cases"):
    return [
        pytest.param(record, case, id=f"{name}-{number}")
        for name, record in RECORDS.items()
        for number, case in enumerate(getattr(record, field))
        if keep(record, case)
    ]


# A phase of these operators' complex vectors is free, so only some losses have a gradient.
FREE_PHASES = {"svd", "eigh", "eig"}


def has_slopes(record, case, dtype):
    if not (record.gradient and case.smooth and dtype in record.dtypes):
        return False
    if dtype is complex128 and (
        record.op.name in FREE_PHASES or (float64 in record.dtypes and case is not record.cases[0])
    ):
        return False
    trial = trial_of(record, case, dtype)
    ends = [trial.graph.inputs[n] for n in trial.varied] + [trial.graph.outputs[n] for n in trial.weighed]
    return trial.varied and trial.weighed and all(value.dtype in (float64, complex128) for value in ends)


SLOPED = [
    pytest.param(*found.values, dtype, id=f"{found.id}-{dtype.name}")
    for dtype in (float64, complex128)
    for found in cases(functools.partial(has_slopes, dtype=dtype))
]


@pytest.mark.parametrize("name", OPS)
def test_every_operator_has_a_record(name):
    if name not in RECORDS or not RECORDS[name].cases:
        pytest.fail(f"add samples of {name} to oarlock/conformance/samples")


@pytest.mark.parametrize("name", RECORDS)
def test_samples_reach_the_process_that_holds_the_device(name):
    for case in RECORDS[name].cases:
        trial = trial_of(RECORDS[name], case, RECORDS[name].main_dtype)
        assert str(pickle.loads(pickle.dumps(trial)).graph) == str(trial.graph)


@pytest.mark.parametrize(("record", "case"), cases(lambda record, case: record.expected and case.tame))
def test_result_matches_the_formula(record, case):
    dtype = float64 if float64 in record.dtypes else record.main_dtype
    trial = trial_of(record, case, dtype)
    arrays = iter(trial.arrays)
    with np.errstate(all="ignore"):
        wanted = record.expected(*(x and next(arrays).copy() for x in case.operands), **case.attrs_for(dtype))
    wanted = wanted if isinstance(wanted, list) else [wanted]
    found = running.run(trial, REFERENCE)
    assert 0 < len(wanted) <= len(found)
    for label, result, formula in zip(trial.labels, found, wanted):
        judging.assert_agree(label, result, np.asarray(formula).astype(result.dtype), record.slack)


@pytest.mark.parametrize("name", [name for name in sorted(judging.SIGNED_ZEROS) if RECORDS[name].expected])
def test_zeros_have_the_sign_that_the_formula_gives(name):
    record = RECORDS[name]
    zeros = np.array([0.0, -0.0])
    operands = [zeros[:, None], zeros][: len(record.cases[0].operands)]
    trial = trial_on(record.op, operands, {})
    judging.assert_agree("result", running.run(trial, REFERENCE)[0], record.expected(*operands), signed=True)


@pytest.mark.parametrize(("record", "case", "dtype"), SLOPED)
def test_gradient_matches_finite_differences(record, case, dtype):
    comparing.assert_like_finite_differences(trial_of(record, case, dtype))


@pytest.mark.parametrize(("record", "case", "dtype"), SLOPED)
def test_second_gradient_matches_finite_differences(record, case, dtype):
    comparing.assert_like_finite_differences(comparing.gradients_alone(trial_of(record, case, dtype)))


def contractions(graph):
    nodes = decompose(graph, lambda node: isinstance(node.op, Primitive)).nodes
    return sum(node.op.name == "matmul" for node in nodes)


def contracts(record, case):
    return record.gradient and contractions(trial_of(record, case, record.main_dtype).graph)


@pytest.mark.parametrize(("record", "case"), cases(contracts))
def test_gradient_recomputes_no_contraction(record, case):
    # Each product costs one more for each of its operands that depends on a varied input, and no others.
    trial = trial_of(record, case, record.main_dtype)
    opened = decompose(trial.graph, lambda node: isinstance(node.op, Primitive))
    active, allowed = {opened.inputs[n] for n in trial.varied}, 0
    for node in opened.nodes:
        reached = sum(x in active for x in node.operands)
        if reached:
            active.update(node.outputs)
        if node.op.name == "matmul":
            allowed += 1 + reached
    if record.op.name == "flash_attention":  # its purpose is to compute the scores again, and not hold them
        allowed += 2  # for the weights, and for their statistics
    assert contractions(with_gradients(trial).graph) <= allowed


@pytest.mark.parametrize(("record", "case"), cases(lambda record, case: True, "invalid"))
def test_invalid_call_is_refused(record, case, device):
    try:
        trial = trial_of(record, case, record.main_dtype)
    except (TypeError, ValueError) as error:
        assert str(error).startswith(f"{record.op.name}: ")
        assert "required" not in str(error), "the case lacks an operand or an attribute"
        return
    # The types are valid, so the fault is in the elements.
    with pytest.raises(CheckFailedError) as wanted:
        running.run(trial, REFERENCE)
    with pytest.raises(CheckFailedError) as found:
        running.run(trial, device)
    assert found.value.kind is wanted.value.kind
    assert str(found.value) == str(wanted.value)
