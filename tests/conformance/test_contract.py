"""The checker finds each fault in the optional parts of the protocol."""

import importlib

import numpy as np
import pytest

from oarlock import devices
from oarlock.conformance import contract
from oarlock.devices.graph_device import streams_of

WITHOUT_A_WAIT = """
from oarlock_abacus import Abacus, driver
class Stream(driver.Stream):
    def wait(self, event):
        pass
class Hasty(Abacus):
    def open_stream(self):
        return Stream()
"""


@pytest.fixture
def plug_in(abacus, monkeypatch):
    monkeypatch.setattr(contract, "_SHUT_SECONDS", 0.1)
    return importlib.import_module("oarlock_abacus")


def first_fault():
    card = devices.registry._start("abacus", 0)  # a new one, which has no plans with the sound kernels
    cell = next((cell for cell in contract._cells(card) if cell.problem), None)
    return cell and (cell.operator, cell.blame, cell.status)


def test_the_example_keeps_the_whole_contract(plug_in):
    cells = contract.examine(devices.find("abacus", 0))
    assert {(cell.status, cell.trials > 0) for cell in cells} == {("native", True)}
    assert {
        "Stream.wait",
        "kernel order",
        "copy_from",
        "in_place",
        "by_value",
        "abacus_squared_relu_grad",
    } < {cell.operator for cell in cells}
    assert contract.examine(devices.find("reference")) == []


def test_the_command_finds_a_wait_that_was_removed(abacus, install, oarlock_command):
    install({"hasty": "hasty:Hasty"}, hasty=WITHOUT_A_WAIT)
    done = oarlock_command("check", "--device", "hasty", "--ops", "protocol")
    assert (
        done.returncode == 1
        and "Stream.wait is to blame" in done.stdout
        and "a wait is missing" in done.stdout
    )


def late_upload(card, array):
    from oarlock_abacus import driver

    driver.enqueue(card, np.asarray, [array], [memory := driver.Allocation(card, array.shape, array.dtype)])
    return memory


@pytest.mark.parametrize(
    ("owner", "member", "fault", "found"),
    [
        ("Event", "done", lambda event: True, "Event.done"),
        ("Event", "synchronize", lambda event: None, "Event.synchronize"),
        ("Abacus", "synchronize", lambda card: card.current_stream().record().synchronize(), "synchronize"),
        ("Abacus", "upload", late_upload, "upload"),
        ("Abacus", "download", lambda card, memory: memory.cells.copy(), "download"),
        ("Abacus", "copy_from", lambda card, other, memory: card.upload(memory.cells), "copy_from"),
    ],
)
def test_a_fault_of_the_driver_is_named(plug_in, monkeypatch, owner, member, fault, found):
    monkeypatch.setattr(getattr(plug_in, owner, None) or plug_in.driver.Event, member, fault)
    assert first_fault() == (found, found, "wrong")


def on_the_default_stream(sound):
    def kernel(card, *given, **attrs):
        former = (streams := streams_of(card)).choose(streams.default)
        try:
            return sound(card, *given, **attrs)
        finally:
            streams.choose(former)

    return kernel


def too_soon_in_place(sound):
    def kernel(card, result, x, spent):
        for _ in spent:
            card.current_stream().call(lambda: x.cells.fill(0))
        return sound(card, result, x, spent=spent)

    return kernel


@pytest.mark.parametrize(
    ("operator", "spoil", "found"),
    [
        ("exp", on_the_default_stream, "kernel order"),
        ("exp", too_soon_in_place, "in_place"),
        (
            "exp",
            lambda sound: (
                lambda card, result, x, spent: sound(card, result, x if hasattr(x, "cells") else -x)
            ),
            "by_value",
        ),
        (
            "abacus_squared_relu_grad",
            lambda sound: lambda card, result, x, y, g, **attrs: sound(card, result, y, y, g, **attrs),
            "abacus_squared_relu_grad",
        ),
    ],
)
def test_a_fault_of_a_kernel_is_named(plug_in, monkeypatch, operator, spoil, found):
    row = plug_in.kernels.rows[operator]
    monkeypatch.setitem(row, "float32", spoil(row["float32"]))
    assert first_fault() == (found, operator, "wrong")
