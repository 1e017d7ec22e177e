"""Objects beside the weights: what they load as, and that none of their code runs."""

import argparse
import copy
import gc
import io
import os
import pickle
import random
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from oarlock import paddle

from . import own_types
from .mutations import DOUBLED_TUPLE
from .own_types import OWN, VALUES, Best, Config, Meter, Settings, calls
from .test_save_and_load import loaded, named, saved

ORACLE = os.environ.get("OARLOCK_TEST_PADDLE")


def again(value, **options):
    state = loaded(saved({"model": {"w": paddle.ones([2])}, "extra": value}, **options))
    assert state["model"]["w"].tolist() == [1, 1]
    return state["extra"]


def elsewhere(content, monkeypatch):
    """As a program loads it that has not imported the classes."""
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, own_types.__name__)
        found = loaded(content)
        assert own_types.__name__ not in sys.modules
    return found


@pytest.mark.parametrize("name", VALUES | OWN)
def test_a_value_loads_as_itself(name):
    value = (VALUES | OWN)[name]
    calls.clear()
    found = [again(value, protocol=2), again(value), loaded(pickle.dumps(value, 5))]
    assert not calls
    for one in *found, pickle.loads(saved([value]))[0]:
        assert (type(one), one, repr(one)) == (type(value), value, repr(value))


def test_paddles_own_values():
    values = [paddle.bfloat16, paddle.bool, paddle.base.core.VarDesc.VarType.FP16, paddle.CPUPlace()]
    values += [paddle.XPUPlace(1), paddle.CustomPlace("reference"), paddle.ones([2, 3]).size]
    assert again(values) == values
    assert loaded(b"\x80\x02cpaddle\ndtype\n)\x81K\nb.") is paddle.float32


def test_paddles_spelling_of_a_tensor_without_a_name():
    class Unnamed:
        def __init__(self, text):
            self.text = text

        def __reduce__(self):
            return eval, (self.text, {"data": np.ones(2)})

    tensor, other = loaded(pickle.dumps([Unnamed("data"), Unnamed("1 / 0")]))
    assert isinstance(tensor, paddle.Tensor) and tensor.tolist() == [1, 1] and other.args[0] == "1 / 0"


def test_a_place_of_a_device_that_is_absent():
    assert repr(loaded(b"cpaddle\nCustomPlace\n(Vnpu\nK\x03tR.")) == "Place(npu:3)"


def test_arrays_of_other_dtypes():
    records = np.array([(1, b"ab")], [("n", ">i2"), ("text", "S2")])
    ragged = np.array([[None, [1]], [{"a": 2}, Best(1, 2)]], object).T
    masked = np.ma.masked_array([1.0, 2.0], [False, True], fill_value=7)
    times = np.array([3], "m8[15s]"), np.array(["2024-01-02"], "M8[D]")
    for array in records, records.view(np.recarray), ragged, masked, *times:
        found = again(array)
        assert (type(found), found.dtype.names, found.tolist()) == (
            type(array),
            array.dtype.names,
            array.tolist(),
        )
    halves = np.ones(2, paddle.bfloat16.numpy)
    assert again(argparse.Namespace(x=halves)).x.dtype == halves.dtype


def test_generators_go_on_where_they_were():
    kinds = np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64
    generators = [random.Random(1), np.random.RandomState(1), *(np.random.Generator(x(1)) for x in kinds)]
    for generator in generators:
        generator.random()
        assert again(generator).random() == generator.random()
    if not np.__version__.startswith("1."):  # which leaves the seed out of a pickle
        assert again(generators[2]).spawn(1)[0].random() == generators[2].spawn(1)[0].random()


@pytest.mark.parametrize(
    ("get", "restore", "draw"),
    [
        (paddle.get_rng_state, paddle.set_rng_state, lambda: paddle.rand([1]).item()),
        (np.random.get_state, np.random.set_state, np.random.random),
        (random.getstate, random.setstate, random.random),
    ],
    ids=["paddle", "numpy", "python"],
)
def test_a_random_state(tmp_path, get, restore, draw):
    paddle.distributed.save_state_dict({"state": get()}, tmp_path)
    state, wanted = again(get()), draw()
    paddle.distributed.load_state_dict(filled := {"state": get()}, tmp_path)
    for found in state, filled["state"], paddle.distributed.load_merged_state_dict(tmp_path)["state"]:
        restore(found)
        assert draw() == wanted


def test_each_state_of_paddles_generator_gives_numbers_of_its_own():
    def content(twister):
        state = pickle.dumps((-1, 5, 0, list(twister)), 2)[2:-1]
        return b"cpaddle.base.libpaddle\nGeneratorState\n)\x81" + state + b"b."

    def drawn(twister):
        paddle.set_rng_state([loaded(content(twister))])
        return paddle.rand([1]).item()

    assert drawn(b"1 2") == drawn(b"1 2") != drawn(b"1 3")
    assert pickle.dumps(list(b"1 2"), 2)[5:-1] in saved(loaded(content(b"1 2")), protocol=2)


def test_tensors_within_objects():
    x = named("x", [1.0], "bfloat16")
    nest = Settings(1, [Meter(t=x, array=np.ones(1)), Config(t=x), Best("name", np.ones(1)), Best(x, 0)])
    meter, config, pair, best = again(nest).extra
    assert meter.t is config.t is best.epoch and (meter.t.name, meter.t.dtype) == ("x", paddle.bfloat16)
    assert type(meter.array) is type(pair.score) is np.ndarray
    assert loaded(saved(nest), return_numpy=True).extra[0].t.dtype == np.uint16


@pytest.mark.parametrize("extra", [{}, {"config": Config()}, {"counts": VALUES["counter"]}])
def test_a_dict_of_any_class_leaves_a_state_dict_flat(extra):
    """Paddle loads such a dict only from a file in that form."""
    content = saved(Config(w=named("w_0", [1.0]), **extra))
    assert pickle.loads(content) == {"w": 1, **extra, "StructuredToParameterName@@": {"w": "w_0"}}


def test_an_ordinary_object_has_its_attributes_and_is_saved_again_as_what_it_was():
    meter = again(Meter(total=6, count=2))
    assert vars(meter) == {"total": 6, "count": 2} and "Meter(total=6, count=2)" in repr(meter)
    with pytest.raises(AttributeError, match=r"Meter has no attribute 'mean'.*without its class's methods"):
        meter.mean()
    meter.total = 8
    for twin in meter, copy.deepcopy(meter), pickle.loads(pickle.dumps(meter)):
        assert pickle.loads(saved(twin)).mean() == 4


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_program_that_lacks_the_classes(monkeypatch, protocol):
    state = elsewhere(saved(OWN, protocol=protocol), monkeypatch)
    assert state["dataclass"].extra.rate == 1 and state["enum"].value == "cold"
    assert state["named tuple"] == (3, 0.9) and state["list"] == [1.5]
    assert state["dict"].depth == state["dict"]["depth"] == 2
    assert pickle.loads(saved(state, protocol=protocol)) == OWN == loaded(saved(copy.deepcopy(state)))
    state["dict"].depth = 5
    assert pickle.loads(saved([state["dict"]]))[0].depth == 5


def test_a_class_that_has_changed_since(monkeypatch):
    content = saved([Best(1, 2), own_types.Level.HIGH])
    monkeypatch.setattr(own_types, "Best", type("Best", (tuple,), {"_fields": ("a", "b", "c")}))
    monkeypatch.setattr(own_types, "Level", Settings.Stage)
    best, level = loaded(content)
    assert (best, level.value) == ((1, 2), 2) and not isinstance(best, own_types.Best)


def test_objects_that_lead_back_to_themselves():
    parent = Meter(children=[])
    parent.children += [Settings(n, (parent, parent.children)) for n in range(3)]
    for children in again(parent).children, again(parent.children), pickle.loads(saved(parent)).children:
        owner = children[0].extra[0]
        assert [child.extra[0] for child in owner.children] == [owner] * 3
    assert "..." in repr(again(parent))


def test_no_method_of_the_programs_classes_runs():
    kept = [own_types.Restoring("a"), own_types.Cleaning("b"), own_types.Fetching(c=1)]
    content = saved(kept)
    calls.clear()
    first, second, third = loaded(content)
    assert (first.path, second.path, third["c"]) == ("a", "b", 1)
    del first, second, third
    assert not calls


def test_a_save_keeps_nothing_alive():
    gc.disable()
    try:
        reference = weakref.ref(meter := Meter(t=paddle.ones([1])))
        saved([meter])
        del meter
        assert reference() is None
    finally:
        gc.enable()


def test_a_function_is_only_a_name():
    function = again(os.getcwd)
    with pytest.raises(TypeError, match="getcwd is only a name"):
        function()
    assert function.__name__ == "getcwd" and pickle.loads(saved(function)) is os.getcwd


def test_a_module_is_not_asked_for_a_name(monkeypatch):
    monkeypatch.setattr(own_types, "__getattr__", calls.append, raising=False)
    calls.clear()
    loaded(b"c%b\nLazy\n)R." % own_types.__name__.encode())
    assert not calls


def test_numpy_is_never_given_an_address():
    class Pointers:
        def __reduce__(self):
            return *np.array([None]).__reduce__()[:2], (1, (1,), np.dtype(object), False, b"A" * 8)

    assert not isinstance(loaded(pickle.dumps(Pointers())), np.ndarray)
    holder = argparse.Namespace(__array_interface__={"data": (8, False), "shape": (1,), "typestr": "<f4"})
    with pytest.raises(ValueError, match="address"):
        loaded(pickle.dumps(holder))


def test_a_generator_with_a_position_outside_its_state_is_not_made():
    content, position = pickle.dumps(np.random.MT19937(0), 2), b"pos"
    start = content.index(position) + len(position) + 2  # after its place in the memo
    assert content[start : start + 1] == pickle.BININT2 and isinstance(loaded(content), np.random.MT19937)
    beyond = content[: start + 1] + b"\xff\xff" + content[start + 3 :]
    assert not isinstance(loaded(beyond), np.random.MT19937)


@pytest.mark.parametrize(
    "content",
    [b"ca\nb\n" + DOUBLED_TUPLE + b"\x85R", b"ca\nb\n)R" + DOUBLED_TUPLE + b"b", b"ca\nb\n" + b")R" * 500],
    ids=["argument", "state", "deep"],
)
def test_the_limits_hold_within_objects(content):
    with pytest.raises(ValueError, match=r"times its size|nested more than"):
        loaded(content + b".")


BY_PADDLE = """
import sys, paddle
sys.path.insert(0, sys.argv[1])
import own_types
assert "oarlock" not in sys.modules
state = paddle.load("ours.pd")
assert state["extra"].dtype == paddle.float16 and vars(state["extra"].values) == own_types.VALUES
paddle.set_rng_state(state["extra"].random)
paddle.save(state | {"random": paddle.get_rng_state(), "dtype": paddle.int8}, "theirs.pd")
"""


@pytest.mark.skipif(not ORACLE, reason="set OARLOCK_TEST_PADDLE to an interpreter that has the real Paddle")
def test_the_real_paddle_reads_and_writes_the_same(tmp_path):
    extra = argparse.Namespace(
        values=argparse.Namespace(**VALUES), dtype=paddle.float16, random=paddle.get_rng_state()
    )
    paddle.save({"w": paddle.ones([2]), "extra": extra}, tmp_path / "ours.pd")
    clean = {key: x for key, x in os.environ.items() if key != "PYTHONPATH"}
    subprocess.run([ORACLE, "-c", BY_PADDLE, Path(__file__).parent], cwd=tmp_path, env=clean, check=True)
    state = paddle.load(io.BytesIO((tmp_path / "theirs.pd").read_bytes()))
    assert (state["extra"], state["random"], state["dtype"]) == (extra, extra.random, paddle.int8)
    assert_array_equal(state["w"], [1, 1])
