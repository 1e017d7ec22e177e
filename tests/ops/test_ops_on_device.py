"""Results and gradients of each tier against the references."""

import itertools
import math

import pytest

from oarlock.conformance import running
from oarlock.conformance.samples import RECORDS
from oarlock.conformance.trials import full_trial, resized, transposed, trial_of
from oarlock.graph import Primitive, SizeScope
from oarlock.passes.decomposition import decompose
from oarlock.passes.resizing import retype, split_sizes

from .comparing import assert_like_reference


def param(record, case, *more):
    number = next(number for number, other in enumerate(record.cases) if other is case)
    return pytest.param(
        record, case, *more, id="-".join([record.op.name, str(number), *(x.name for x in more)])
    )


def cases(keep):
    return [param(record, case) for record in RECORDS.values() for case in record.cases if keep(record, case)]


def is_first(record, case):
    return case is record.cases[0]


def is_wide(record, case):
    """Whether there are enough elements for vectors and tiles to matter."""
    return is_first(record, case) or any(math.prod(operand.shape) > 64 for operand in case.present)


def has_layout(record, case):
    return is_wide(record, case) and case.tame and any(len(operand.shape) > 1 for operand in case.present)


IN_EVERY_DTYPE = [
    param(record, case, dtype)
    for record in RECORDS.values()
    for dtype in record.dtypes
    for case in record.cases_in(dtype)
]


def assert_right(trial, record, device, tier, request):
    """The direct tier also takes the paths that it has for large operands."""
    assert_like_reference(trial, running.run(trial, device, tier), record.slack)
    if tier == "direct":
        request.getfixturevalue("small_blocks")
        assert_like_reference(trial, running.run(trial, device, tier), record.slack)


@pytest.mark.parametrize(("record", "case", "dtype"), IN_EVERY_DTYPE)
def test_agrees_with_reference(record, case, dtype, device, tier, request):
    assert_right(full_trial(record, case, dtype), record, device, tier, request)


@pytest.mark.parametrize("name", RECORDS)
def test_cpu_leaves_only_host_operators_regions_and_complex_numbers_to_the_runtime(name, cpu):
    record = RECORDS[name]
    for dtype in record.dtypes:
        for case in record.cases_in(dtype):
            for node in decompose(full_trial(record, case, dtype).graph, cpu.claims).nodes:
                complex_ = any(x.dtype.kind == "complex" for x in (*node.operands, *node.outputs))
                left = isinstance(node.op, Primitive) and (node.op.host or node.regions or complex_)
                assert cpu.claims(node) != bool(left), f"{node.op.name} on {node.operands}"


@pytest.fixture(scope="module", params=["avx512", "avx2", "sse"])
def narrowed(request):
    from oarlock.devices.cpu.device import Cpu
    from oarlock.devices.cpu.ir import target

    if request.param not in target.available():
        pytest.skip(f"this processor has no {request.param}")
    if request.param == target.select().name:
        pytest.skip(f"the other tests run with {request.param}")
    return Cpu(isa=request.param)


@pytest.mark.parametrize(("record", "case"), cases(is_wide))
def test_agrees_at_other_vector_widths(record, case, cpu, narrowed, guarded):
    trial = full_trial(record, case, record.main_dtype)
    assert_like_reference(trial, running.run(trial, narrowed), record.slack)


@pytest.mark.parametrize(("record", "case"), cases(has_layout))
def test_agrees_on_transposed_inputs(record, case, device, tier, request):
    assert_right(transposed(full_trial(record, case, record.main_dtype)), record, device, tier, request)


def can_resize(record, case):
    graph = trial_of(record, case, record.main_dtype).graph
    on_host = any(getattr(node.op, "host", False) or node.regions for node in graph.nodes)
    return is_wide(record, case) and case.tame and split_sizes(graph, ())[1] and not on_host


def other_sizes(examples, allowed):
    """Sizes only grow, so that indices stay in range."""
    simple = [[n + 3 for n in examples], [2 * n for n in examples]]
    simple += [[n + 13 * (n == changed) for n in examples] for changed in examples]
    # Some sizes must change together, such as those of a convolution's image and of its result.
    combined = itertools.product(*([2 * n, n + 3, n + 2, n + 1, n] for n in examples))
    changed = (other for other in map(list, combined) if other != examples)
    return list(filter(allowed, simple)) or list(itertools.islice(filter(allowed, changed), 1))


@pytest.mark.parametrize(("record", "case"), cases(can_resize))
def test_agrees_with_symbolic_sizes(record, case, cpu, guarded):
    trial = full_trial(record, case, record.main_dtype)
    if not running.is_claimed(trial.graph, cpu):
        pytest.skip("part of it runs on the host")
    sizes = split_sizes(trial.graph, ())[1]
    examples, scope = list(dict.fromkeys(sizes)), SizeScope()
    dims = {size: scope.symbol(size) for size in examples}
    compiled = running.compiled(trial, retype(trial.graph, [dims[n] for n in sizes]), cpu, scope)
    assert_like_reference(trial, running.execute(compiled.bind(examples), trial, cpu), record.slack)

    # Whatever passes the guards must be valid, and right.
    others = other_sizes(examples, lambda other: compiled.bind(other) is not None)
    assert others, f"the code is valid for the sizes {examples} alone"
    for other in others:
        grown = resized(trial, [other[examples.index(n)] for n in sizes])
        assert_like_reference(grown, running.execute(compiled.bind(other), grown, cpu), record.slack)


@pytest.mark.parametrize(("record", "case"), cases(can_resize))
def test_direct_routines_serve_all_sizes_that_pass_their_guards(record, case, cpu):
    trial = full_trial(record, case, record.main_dtype)
    sizes = split_sizes(trial.graph, ())[1]
    examples, scope = list(dict.fromkeys(sizes)), SizeScope()
    dims = {size: scope.symbol(size) for size in examples}
    with running.in_tier("direct"):
        plan = running.planned(trial, retype(trial.graph, [dims[n] for n in sizes]), cpu, scope)
        assert_like_reference(trial, running.execute(plan.bind(examples), trial, cpu), record.slack)
        admits = scope.evaluator(())
        others = other_sizes(examples, lambda other: admits(*other) is not None)
        assert others, f"the routines are valid for the sizes {examples} alone"
        for other in others:
            grown = resized(trial, [other[examples.index(n)] for n in sizes])
            assert_like_reference(grown, running.execute(plan.bind(other), grown, cpu), record.slack)
