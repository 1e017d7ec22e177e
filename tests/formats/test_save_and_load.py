import argparse
import collections
import io
import os
import pickle
import threading

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

from oarlock import paddle


def named(name, values, dtype="float32"):
    tensor = paddle.to_tensor(values).astype(dtype)
    tensor.name = name
    return tensor


def saved(data, **options):
    file = io.BytesIO()
    paddle.save(data, file, **options)
    return file.getvalue()


def loaded(content, **options):
    return paddle.load(io.BytesIO(content), **options)


def test_a_state_dict_is_arrays_and_a_name_table():
    content = saved({"weight": named("linear_0.w_0", [1.0], "bfloat16"), "LR": {"last_epoch": 1}})
    assert pickle.loads(content) == {
        "weight": np.array([16256], np.uint16),
        "LR": {"last_epoch": 1},
        "StructuredToParameterName@@": {"weight": "linear_0.w_0"},
    }
    state = loaded(content)
    assert list(state) == ["weight", "LR"]
    weight = state["weight"]
    assert (weight.name, weight.dtype, weight.item()) == ("linear_0.w_0", paddle.bfloat16, 1)
    assert loaded(content, return_numpy=True)["weight"].dtype == np.uint16


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_nested_objects(protocol):
    plain = [
        1,
        2.5,
        3j,
        "é",
        b"\xff",
        b"",
        None,
        {4},
        (np.float32(5), np.str_("")),
        collections.OrderedDict(a=1),
    ]
    columns = np.asfortranarray(np.arange(6).reshape(2, 3))
    x = named("x", 7.0)
    arrays = [columns, np.zeros((0, 2)), np.array(["ab"]), np.array([1], ">i4")]
    content = saved({"x": [x], "plain": plain, "arrays": arrays, "shape": x.shape}, protocol=protocol)
    assert pickle.loads(content)["x"] == [("x", 7)]
    back = loaded(content)
    assert (back["plain"], back["shape"], back["x"][0].name, back["x"][0].item()) == (plain, [], "x", 7)
    for found, expected in zip(back["arrays"], arrays, strict=True):
        assert type(found) is np.ndarray and found.flags.writeable
        assert_array_equal(found, expected)


def test_plain_arrays_become_tensors_even_from_numpy_1():
    content = pickle.dumps({"a": np.ones(2)}, 2).replace(b"numpy._core", b"numpy.core")
    assert loaded(content)["a"].dtype is paddle.float64


def test_the_slices_of_a_large_array_are_joined():
    table = {"w": {"OriginShape": (2, 2), "slices": ["w@@.0", "w@@.1"]}}
    content = pickle.dumps({"w@@.0": np.arange(3), "w@@.1": np.array([3]), "UnpackBigParamInfor@@": table})
    assert {key: x.tolist() for key, x in loaded(content).items()} == {"w": [[0, 1], [2, 3]]}


def test_safetensors(tmp_path):
    state = {"a": paddle.arange(6).reshape([2, 3]).T, "b": named("b", 1.5, "bfloat16")}
    paddle.save(state, tmp_path / "new" / "file", safetensors=True)
    assert_array_equal(safetensors.numpy.load_file(tmp_path / "new" / "file")["a"], [[0, 3], [1, 4], [2, 5]])
    back = paddle.load(tmp_path / "new" / "file", safetensors=True)
    assert (back["b"].dtype, back["b"].shape, back["b"].item()) == (paddle.bfloat16, [], 1.5)


def test_no_file_runs_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (call,) = loaded(pickle.dumps([MakesFolder()]))
    assert call.args == (str(tmp_path / "made"),) and not (tmp_path / "made").exists()


@pytest.mark.parametrize("options", [{}, {"safetensors": True}])
def test_every_truncation_and_a_foreign_file_name_the_file(tmp_path, options):
    whole = saved({"a": named("a", [1.0])}, **options)
    for content in [b"<html>Not found</html>", b"PK\x03\x04", *(whole[:n] for n in range(len(whole)))]:
        (tmp_path / "model.pdparams").write_bytes(content)
        with pytest.raises(ValueError, match=r"load: cannot read '.*model.pdparams': it is cut short"):
            paddle.load(tmp_path / "model.pdparams", **options)


def test_a_refused_save_names_the_object_and_keeps_the_old_file(tmp_path):
    path, loop = tmp_path / "file", []
    loop.append(loop)
    paddle.save([1], path)
    for data, cause in [
        ({"args": [argparse.Namespace(f=lambda: 1)]}, r"obj\['args'\]\[0\].__dict__\['f'\] is .*<lambda>"),
        ([threading.Lock()], r"obj\[0\] is a lock, which cannot be saved"),
        (paddle.nn.Linear(1, 1), "state_dict"),
        (loop, "contains itself"),
    ]:
        with pytest.raises(ValueError, match=cause):
            paddle.save(data, path)
    assert (paddle.load(path), os.listdir(tmp_path)) == ([1], ["file"])


def test_wrong_paths_and_options(tmp_path):
    with pytest.raises(ValueError, match="absent"):
        paddle.load(tmp_path / "absent")
    with pytest.raises(ValueError, match="regular file"):
        paddle.save(1, tmp_path)
    with pytest.raises(ValueError, match="compress"):
        saved(1, compress=True)


def test_a_save_in_the_background_holds_the_values_at_its_call(tmp_path):
    weight, count = paddle.ones([3]), np.zeros(1)
    for name in "first", "second", "second":
        paddle.async_save({"w": weight, "count": count}, tmp_path / name)
        weight.add_(paddle.ones([3]))
        count += 1
    paddle.clear_async_save_task_queue()
    found = [paddle.load(tmp_path / name) for name in ("first", "second")]
    assert [(x["w"].tolist(), x["count"].item()) for x in found] == [([1] * 3, 0), ([3] * 3, 2)]


def test_a_failed_save_in_the_background_is_raised_later(tmp_path):
    (tmp_path / "file").touch()
    paddle.async_save({"w": paddle.ones([3])}, tmp_path / "file" / "below")
    with pytest.raises(OSError):
        paddle.clear_async_save_task_queue()


def test_one_tensor_is_saved_in_the_binary_format():
    content = saved(paddle.to_tensor([[1, 2, 3]]), use_binary_format=True)
    assert content.startswith(bytes(16)) and paddle.load(io.BytesIO(content)).tolist() == [[1, 2, 3]]
    with pytest.raises(NotImplementedError, match="one tensor"):
        saved({}, use_binary_format=True)
