"""What a later process finds on disk, and the processes that help to put it there."""

import subprocess

import numpy as np
import pytest

from oarlock.devices import InputInfo, disk_cache
from oarlock.devices.cpu import compiler
from oarlock.devices.cpu.device import Cpu
from oarlock.devices.cpu.ir import target
from oarlock.devices.cpu.native import compile_workers, jit
from oarlock.graph import SizeScope, TensorType, build
from oarlock.graph.dtypes import float32
from oarlock.ops import elementwise, linear


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """Runs a graph of symbolic rows, checks its result, and says whether the compiler's stages ran."""
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_loaded", type(jit._loaded)())
    real, device, calls = compiler.compile_graph, Cpu(), []
    monkeypatch.setattr(compiler, "compile_graph", lambda *given: calls.append(1) or real(*given))

    def run(rows, shift=0.5, layout=None, near=False):
        def network(x, weight):
            for _ in range(3):
                x = elementwise.tanh(linear.dot(x, weight) + shift)
            return x

        scope, random = SizeScope(), np.random.default_rng(0)
        graph = build(network, [TensorType(float32, (n, 20)) for n in (scope.symbol(rows), 20)])
        calls.clear()
        given = graph, [InputInfo(), InputInfo(layout)], scope
        program = (near and device.recall(*given)) or device.compile(*given)
        x, weight = (random.normal(0, 0.3, (n, 20)).astype("float32") for n in (rows, 20))
        (found,) = program.bind([rows])([device.write(x), device.write(weight.T if layout else weight)], [])
        for _ in range(3):
            x = np.tanh(x @ weight + shift)
        np.testing.assert_allclose(device.read(found), x, atol=1e-5)
        return bool(calls)

    return run


def test_a_schedule_serves_nearby_sizes_that_pass_its_guards(compiled):
    assert [compiled(rows, near=True) for rows in (100, 100, 130, 1000, 90)] == [
        True,
        False,
        False,
        True,
        False,
    ]
    assert [compiled(rows, near=True) for rows in (2, 3, 1, 1)] == [
        True,
        False,
        True,
        False,
    ]  # one row has no loop


def test_what_must_repeat_takes_only_a_schedule_for_its_own_sizes(compiled):
    assert [compiled(rows) for rows in (100, 130, 100, 130)] == [True, True, False, False]


def test_another_constant_or_layout_is_another_graph(compiled):
    assert compiled(50) and compiled(50, shift=0.5000001) and compiled(50, layout=(1, 0))


@pytest.mark.parametrize("schedules", [False, True])
def test_damaged_files_are_made_again(compiled, schedules):
    compiled(50)
    for path in disk_cache.folder().iterdir():
        if disk_cache.read(path.name).startswith(b"[") == schedules:
            path.write_bytes(path.read_bytes()[:-1])
    assert [compiled(50), compiled(50)] == [True, False]


def test_compile_workers_fill_the_cache_and_end_with_the_block(tmp_path, monkeypatch):
    monkeypatch.setenv("OARLOCK_CACHE_DIR", str(tmp_path))
    started, start = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(start(*a, **k)) or started[-1])
    irs = dict.fromkeys("abc", "define void @entry() { ret void }")
    with compile_workers.compiling(irs, target.select(), 2):
        assert [process.wait(60) for process in started] == [0, 0]
    assert all(jit.load(description, target.select()).address for description in irs)
    with compile_workers.compiling(irs, target.select(), 1):
        pass
    assert started[-1].returncode is not None
