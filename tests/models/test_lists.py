"""Lists of tensors in `.json` models."""

import json

import pytest

from oarlock import paddle
from oarlock.formats.files import FormatError
from oarlock.paddle._opset import schema
from oarlock.paddle.static import InputSpec
from oarlock.runtime.capture.lists import TensorList


def run(kind, *operands, **attrs):
    return schema.find(kind).function(*operands, **attrs)


def listed(items):
    return [x.tolist() for x in items]


def test_a_list_changes_in_place_and_its_copies_do_not():
    items, x = run("create_array"), paddle.to_tensor([1.0, 2])
    run("array_write_", items, x * 3, paddle.to_tensor([1]))
    with pytest.raises(IndexError, match="has none at 0"):
        run("array_to_tensor", items)
    run("array_write_", items, x, paddle.to_tensor([0]))
    run("assign_out_", x * 9, x)
    copy = run("assign_array", items)
    assert run("array_pop", items, index=-1)[1].tolist() == [3, 6]
    assert (listed(items), listed(copy)) == ([[1, 2]], [[1, 2], [3, 6]])
    assert run("array_length", copy).tolist() == [2]
    assert listed(run("slice_array", copy, [-1], [9])) == [[3, 6]]
    assert listed(run("create_array_like", items, val=7.0)) == [[7, 7]]
    joined, lengths = run("array_to_tensor", TensorList([x, x[:1]]))
    assert (joined.tolist(), lengths().tolist(), lengths().dtype) == ([9, 18, 9], [2, 1], paddle.int32)


@pytest.mark.parametrize("position", [-1, 2**40])
def test_a_write_far_outside_a_list_is_refused(position):
    with pytest.raises(IndexError, match="has no place"):
        run("array_write_", TensorList(), paddle.ones([1]), [position])


def test_types_that_oarlock_lacks_are_listed_with_the_operators(tmp_path):
    paddle.jit.save(paddle.nn.Linear(3, 2), tmp_path / "model", [InputSpec([None, 3])])
    document = json.loads((path := tmp_path / "model.json").read_text())
    first, *_, last, fetch = document["program"]["regions"][0]["blocks"][0]["ops"]
    first["O"]["TT"]["D"][0]["#"], last["#"] = "0.t_fp8e5m2", "1.unheard_of"
    fetch["O"][0]["TT"]["#"] = "1.t_dense_tensor_array"
    path.write_text(json.dumps(document))
    with pytest.raises(
        FormatError, match=r"fp8e5m2 in .*, the type dense_tensor_array in .* not: unheard_of$"
    ):
        paddle.jit.load(tmp_path / "model")
