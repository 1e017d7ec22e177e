"""The `safetensors` library's own interface to Paddle, unmodified."""

import gc
import importlib
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open

from oarlock import paddle
from oarlock.devices.cpu.native import memory
from oarlock.graph import dtypes

ORACLE = os.environ.get("OARLOCK_TEST_PADDLE")
# The library's Paddle interface writes complex64, but its `load` does not read it.
KINDS = [x for x in dtypes.STORED if x.kind != "complex"]
SHAPES = {"matrix": (5, 7), "scalar": (), "empty": (0, 3), "large": (100, 99)}


@pytest.fixture
def library(as_paddle, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return importlib.import_module("safetensors.paddle")


def arrays_of(dtype):
    """Of random bits, so that any conversion on the way would show."""
    rng, top = np.random.default_rng(0), 2 if dtype is paddle.bool else 256
    return {
        key: rng.integers(0, top, int(np.prod(shape)) * dtype.itemsize, np.uint8)
        .view(dtype.numpy)
        .reshape(shape)
        for key, shape in SHAPES.items()
    }


def assert_holds(found, arrays):
    assert found.keys() == arrays.keys()
    for key, array in arrays.items():
        x = found[key]
        assert (type(x), x.dtype.name, x.shape) == (paddle.Tensor, array.dtype.name, array.shape), key
        assert x.numpy().tobytes() == array.tobytes(), key


@pytest.mark.parametrize("dtype", [*KINDS, paddle.complex64], ids=str)
def test_every_way_in_and_out_keeps_the_bits(library, dtype):
    arrays = arrays_of(dtype)
    library.save_file({key: paddle.to_tensor(x) for key, x in arrays.items()}, "a")
    with open("a", "rb") as file:
        content = file.read()
    assert content == safetensors.numpy.save(arrays) == library.save(library.load_file("a"))
    assert_holds(library.load_file("a"), arrays)
    assert_holds(paddle.load("a", safetensors=True), arrays)
    if dtype in KINDS:
        assert_holds(library.load(content), arrays)
    with safe_open("a", framework="paddle") as file:
        assert_holds({key: file.get_tensor(key) for key in arrays}, arrays)
        assert_holds({key: file.get_slice(key)[...] for key in arrays}, arrays)
        for index in np.s_[:], np.s_[1:4, 2:], np.s_[-2], np.s_[:, ::3], np.s_[3:3]:
            assert_holds({"part": file.get_slice("large")[index]}, {"part": arrays["large"][index]})


def test_results_are_saved_in_row_major_order(library, each_tier):
    paddle.seed(0)
    x = paddle.randn([2, 16, 24, 24])
    results = {"conv": paddle.nn.Conv2D(16, 32, 3)(x), "turned": x.transpose([3, 1, 0, 2]) * 2, "row": x[1]}
    results |= {"sizes": paddle.shape(x), "elsewhere": x.to("xpu")}
    found = safetensors.numpy.load(library.save(results))
    assert_holds(results, found)


def test_a_loaded_tensor_and_its_file_leave_each_other_alone(library):
    arrays = {"w": np.arange(1 << 16, dtype="float32").reshape(256, 256)}
    safetensors.numpy.save_file(arrays, "a")
    changed, kept = library.load_file("a"), library.load_file("a")
    changed["w"][0] = -1
    changed["w"].scale_(2)
    assert changed["w"][:2, 0].tolist() == [-2, 512]
    assert_holds(library.load_file("a"), arrays)
    library.save_file(changed, "a")
    assert library.load_file("a")["w"][:2, 0].tolist() == [-2, 512]
    unread = library.load_file("a")
    os.truncate("a", 0)
    assert_holds(kept, arrays)
    assert unread["w"][:2, 0].tolist() == [-2, 512]


def test_a_file_that_changes_while_it_is_open_is_refused(library):
    safetensors.numpy.save_file({"w": np.ones(1 << 14, "float32")}, "a")
    with safe_open("a", framework="paddle") as file:
        os.truncate("a", 100)
        with pytest.raises(RuntimeError, match="has changed since it was opened"):
            file.get_tensor("w")


def test_gradients_pass_through_writes_to_a_loaded_tensor(library):
    safetensors.numpy.save_file({"w": np.full((2, 2), 3, "float32")}, "a")
    loaded, x = library.load_file("a")["w"], paddle.to_tensor([1.0, 2.0], stop_gradient=False)
    loaded[0] = x * 5
    loaded.sum().backward()
    assert x.grad.tolist() == [5, 5]


def test_training_leaves_the_loaded_state_as_it_was(library, each_tier):
    arrays = {"weight": np.ones((300, 300), "float32"), "bias": np.zeros(300, "float32")}
    safetensors.numpy.save_file(arrays, "a")
    model, state = paddle.nn.Linear(300, 300), library.load_file("a")
    model.set_state_dict(state)
    optimizer = paddle.optimizer.SGD(0.25, parameters=model.parameters())
    for _ in range(2):
        model(paddle.ones([1, 300])).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert (model.weight.numpy() == 0.5).all()
    assert_holds(state, arrays)


def each(read):
    with safe_open("a", framework="paddle") as file:
        keys = file.keys()
        return {key: read(file, key) for key in keys}


@pytest.mark.parametrize(
    ("load", "most"),
    [
        (lambda library: library.load_file("a"), 1.05),
        (lambda library: each(lambda file, key: file.get_tensor(key)), 1.05),
        (lambda library: each(lambda file, key: file.get_slice(key)[:]), 1.05),
        (lambda library: paddle.load("a", safetensors=True), 1.2),
    ],
    ids=["load_file", "get_tensor", "get_slice", "paddle.load"],
)
def test_loading_a_model_takes_the_memory_of_its_file(library, monkeypatch, load, most):
    arrays = {f"{n}.weight": np.full((512, 512), n, "float32") for n in range(16)}
    safetensors.numpy.save_file(arrays, "a")
    model = paddle.nn.Sequential(*(paddle.nn.Linear(512, 512, bias_attr=False) for _ in arrays))
    load(library)  # for its imports
    paddle.device.synchronize()
    gc.collect()
    monkeypatch.setattr(memory._pool, "free", {})  # spare memory would hide a copy
    tracemalloc.start()
    try:
        model.set_state_dict(state := load(library))
        paddle.device.synchronize()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 1 <= peak / sum(x.nbytes for x in arrays.values()) < most
    assert_holds(state, arrays)
    assert model[15].weight.numpy().min() == 15


def test_the_slices_of_a_tensor_share_one_reading_and_no_writes(library, monkeypatch, each_tier):
    array = np.arange(1 << 17, dtype="float32").reshape(8, -1)
    safetensors.numpy.save_file({"w": array}, "a")
    counts, read = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *given: counts.append(read(*given)) or counts[-1])
    with safe_open("a", framework="paddle") as file:
        for _ in range(2):
            assert file.get_tensor("w").scale_(2).scale_(2)[1, 0] == 4 * array[1, 0]
        rows = [file.get_slice("w")[n] for n in range(8)]
    rows[0].zero_()
    assert np.array_equal(paddle.stack(rows), [0 * array[0], *array[1:]])
    assert sum(counts) == array.nbytes


def test_the_storage_itself(tmp_path):
    (path := tmp_path / "a").write_bytes(bytes(range(16)))
    storage = paddle.MmapStorage(str(path), 12)
    assert storage.get_slice().tolist() == list(range(12))
    assert storage.get_slice("uint8", 9, 100).tolist() == [9, 10, 11]
    assert storage.get_slice(paddle.int16, 2, 4).tolist() == [0x302, 0x504]
    assert storage.get_slice("uint8", 5, 2).shape == [0]
    assert storage.get_slice("uint8", 0, 4).view([2, 2]).tolist() == [[0, 1], [2, 3]]
    assert paddle.base.core.frombuffer(bytes(range(6)), paddle.int16, 1, 2).tolist() == [0x302]
    with pytest.raises(ValueError, match="no whole number of float32"):
        storage.get_slice("uint8", 0, 3).view(paddle.float32)
    with pytest.raises(ValueError, match="from 0 up in steps of 1"):
        storage.get_slice("uint8", -4)
    with pytest.raises(ValueError, match="has 16 bytes, not 17"):
        paddle.MmapStorage(str(path), 17)


COPY = """
import sys, {0}, safetensors.{0} as library
assert "oarlock" not in sys.modules
state = library.load_file("ours")
assert all(str(x.dtype) == "{0}." + key.split()[0] for key, x in state.items())
library.save_file(state, "theirs")
"""


@pytest.mark.parametrize("peer", ["paddle", "torch"])
def test_files_pass_through_other_frameworks(library, peer):
    if peer == "paddle" and not ORACLE:
        pytest.skip("set OARLOCK_TEST_PADDLE to an interpreter that has the real Paddle")
    if peer == "torch" and not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    arrays = {f"{dtype.name} {key}": x for dtype in KINDS for key, x in arrays_of(dtype).items()}
    if peer == "paddle":  # which cannot read an empty tensor
        arrays = {key: x for key, x in arrays.items() if x.size}
    library.save_file({key: paddle.to_tensor(x) for key, x in arrays.items()}, "ours")
    python = ORACLE if peer == "paddle" else sys.executable
    done = subprocess.run([python, "-c", COPY.format(peer)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert_holds(library.load_file("theirs"), arrays)
