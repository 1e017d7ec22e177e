"""Values that are neither tensors nor JSON's, in each format that holds them."""

import argparse
import pickle
from pathlib import Path

import numpy as np
import pytest

from oarlock import paddle

from ..formats.mutations import archive_of
from ..formats.other_tools import WHOLE, Code, code, torch, torch_distributed
from ..formats.own_types import OWN, VALUES, Best, Config, Meter, calls

dist = paddle.distributed
EXTRAS = {"values": [VALUES], "own": [OWN], "by epoch": {0.5: b"\xff"}, "dtype": paddle.float16}


def test_a_state_is_filled_with_them(tmp_path):
    dist.save_state_dict({"w": paddle.ones([1]), **EXTRAS}, tmp_path)
    calls.clear()
    dist.load_state_dict(state := {"w": paddle.zeros([1]), **dict.fromkeys(EXTRAS)}, tmp_path)
    assert state.pop("w").item() == 1 and state == EXTRAS and not calls


def test_none_holds_the_place_of_a_dict_too(tmp_path):
    dist.save_state_dict({"w": paddle.ones([1]), **VALUES}, tmp_path)
    dist.load_state_dict(state := {"w": paddle.zeros([1]), **dict.fromkeys(VALUES)}, tmp_path)
    assert state.pop("w").item() == 1 and state == VALUES


def test_numpys_random_state_that_was_saved_part_by_part(tmp_path):
    saved = np.random.RandomState(1).get_state()
    dist.save_state_dict({"random": list(saved)}, tmp_path)
    dist.load_state_dict(state := {"random": np.random.RandomState(2).get_state()}, tmp_path)
    (generator := np.random.RandomState()).set_state(state["random"])
    assert generator.random() == np.random.RandomState(1).random()


def test_what_has_a_state_of_its_own_is_refused(tmp_path):
    for owner in paddle.nn.Linear(1, 1), paddle.optimizer.lr.StepDecay(0.1, 2):
        with pytest.raises(ValueError, match=r"'part': .*save its state_dict"):
            dist.save_state_dict({"part": owner}, tmp_path)


def test_a_background_save_writes_them_as_they_were(tmp_path):
    meter = Meter(counts=np.zeros(2), best=paddle.zeros([1]))
    task = dist.save_state_dict({"meter": meter, "names": np.array(["a"])}, tmp_path, async_save=True)
    meter.counts += 1
    meter.best.add_(paddle.ones([1]))
    task.wait()
    state = dist.load_merged_state_dict(tmp_path)
    assert (state["meter"].counts.tolist(), state["meter"].best.item(), *state["names"]) == ([0, 0], 0, "a")


def test_a_value_beside_a_tensor_in_a_tuple(tmp_path):
    dist.save_state_dict({"best": Best(7, paddle.ones([1]))}, tmp_path)
    dist.load_state_dict(state := {"best": Best(0, x := paddle.zeros([1]))}, tmp_path)
    assert state["best"].epoch == 7 and state["best"].score is x and x.item() == 1


@pytest.mark.parametrize("output", [["out.pdparams"], ["out.safetensors"], ["out", "--format", "oarlock"]])
def test_the_command_carries_them_along(ckpt, output):
    meter = Meter(large=np.arange(20_000.0).reshape(2, -1).T, blob=bytes(70_000), t=paddle.ones([1]))
    paddle.save({"model": Config(w=paddle.ones([2])), "meter": meter, **EXTRAS}, "source.pd")
    listing = ckpt("inspect", "source.pd")
    assert "model.w " in listing and "own_types.Meter({'large': float64[10000, 2]" in listing
    ckpt("merge", "source.pd", *output)
    ckpt("diff", "source.pd", output[0])
    state = dist.load_merged_state_dict(output[0])
    assert {key: state[key] for key in EXTRAS} == EXTRAS
    found = state["meter"]
    assert np.array_equal(found.large, meter.large) and (found.blob, found.t.item()) == (meter.blob, 1)


def test_a_difference_deep_in_an_object_is_found(ckpt):
    array = np.zeros(5000)
    for name in "ab":
        paddle.save({"args": argparse.Namespace(counts=array)}, name)
        array[2500] = 1
    assert "args: " in ckpt("diff", "a", "b", status=1)


def torch_folder(value, **storages):
    members = {f"archive/data/{name}": x for name, x in storages.items()}
    Path("__0_0.distcp").write_bytes(data := archive_of({"archive/data.pkl": code(value) + b"."} | members))
    place = torch("_StorageInfo", relative_path="__0_0.distcp", offset=0, length=len(data))
    described, places = {"extra": torch("BytesStorageMetadata")}, {torch("MetadataIndex", fqn="extra"): place}
    Path(".metadata").write_bytes(
        torch("Metadata", state_dict_metadata=described, storage_data=places) + b"."
    )


def torch_tensor(first, shape, strides):
    storage = Code(code(("storage", Code(b"ctorch\nFloatStorage\n"), "0", "cpu", 6)) + b"Q")
    return Code(b"ctorch._utils\n_rebuild_tensor_v2\n%bR" % code((storage, first, shape, strides)))


def test_pytorchs_values(ckpt):
    values = (
        Code(b"ctorch\nbfloat16\n"),
        torch("Size", (2, 3)),
        argparse.Namespace(a=1),
        torch("device", "cpu"),
    )
    torch_folder((*values, torch_tensor(1, (2, 2), (1, 3))), **{"0": np.arange(6, dtype="f4").tobytes()})
    ckpt("merge", ".", "out.pdparams")
    for state in dist.load_merged_state_dict("."), paddle.load("out.pdparams"):
        dtype, size, args, device, tensor = state["extra"]
        assert (dtype, size, args.a, device.value) == (paddle.bfloat16, (2, 3), 1, "cpu")
        assert tensor.tolist() == [[1, 4], [2, 5]]


def test_a_changed_bit_in_pytorchs_piece_is_refused_by_a_load(tmp_path):
    torch_distributed(tmp_path)
    data, row = (path := tmp_path / "__1_0.distcp").read_bytes(), WHOLE[3].tobytes()
    path.write_bytes(data.replace(row, b"\1" + row[1:]))
    with pytest.raises(ValueError, match=r"'model.w'.*__1_0.distcp is damaged"):
        dist.load_merged_state_dict(tmp_path)


def test_a_tensor_in_one_of_pytorchs_values_stays_in_its_storage(ckpt):
    torch_folder(torch_tensor(2, (2, 2), (1, 3)), **{"0": bytes(24)})
    assert "outside its storage" in ckpt("inspect", ".", status=1)


def test_values_that_each_lead_to_one_large_object_count_in_full(ckpt):
    owner = Meter(blob=bytes(1 << 20), parts=[])
    owner.parts += [Meter(owner=owner) for _ in range(2000)]
    Path("many.pd").write_bytes(pickle.dumps({"owner": owner, **dict(enumerate(owner.parts))}))
    assert "times its size" in ckpt("inspect", "many.pd", status=1)
