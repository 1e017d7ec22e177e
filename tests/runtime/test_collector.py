"""Full collections are put off only while no cycle can be holding tensors."""

import gc

import numpy as np
import pytest

from oarlock import paddle
from oarlock.devices.cpu.native import memory
from oarlock.process import collector


@pytest.fixture(autouse=True)
def settled(monkeypatch):
    """As after some steps of a program that makes no cycles."""
    former = gc.get_threshold()
    if former[2] not in (collector.USUAL, collector.SELDOM):
        pytest.skip("this Python has no threshold for full collections")
    monkeypatch.setattr(memory, "_pool", memory._Pool())
    monkeypatch.setattr(collector, "_bytes", 0)
    gc.freeze()  # or each collection would walk all that earlier tests have left
    for _ in range(4):
        gc.collect()
        step()
    assert gc.get_threshold()[2] == collector.SELDOM
    yield
    gc.set_threshold(*former)
    gc.unfreeze()


def step(hold=False):
    x = paddle.to_tensor(np.ones(1 << 16, "float32"), stop_gradient=False)
    x.sum().backward()
    paddle.device.synchronize()
    if hold:
        (cycle := [x]).append(cycle)


def test_cycles_that_hold_memory_bring_the_usual_threshold_back():
    before = memory.peak_bytes()
    gc.disable()  # as if each cycle had reached the old generation
    try:
        while gc.get_threshold()[2] == collector.SELDOM:
            step(hold=True)
            assert memory.peak_bytes() <= 3 * before
    finally:
        gc.enable()


def test_so_does_a_full_collection_that_finds_garbage():
    (cycle := []).append(cycle)
    del cycle
    gc.collect()
    step()
    assert gc.get_threshold()[2] == collector.USUAL


def test_a_programs_own_threshold_stays():
    gc.set_threshold(700, 10, 33)
    gc.collect()
    step()
    assert gc.get_threshold() == (700, 10, 33)
