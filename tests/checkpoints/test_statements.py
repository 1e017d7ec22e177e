"""The statements of `aoa_config`, and the sharded state that trainers save. The orders are Paddle's."""

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.distributed.flex_checkpoint.dcp import load_state_dict as reading, metadata, utils
from oarlock.paddle.distributed.flex_checkpoint.dcp.save_state_dict import dedup_key_in_dict

dist, nn = paddle.distributed, paddle.nn
HEADS = "num_heads=4, num_key_value_groups=2"
Q, K, V = [0, 1, 2, 3, 4, 5, 6, 7], [10, 11, 12, 13], [20, 21, 22, 23]


def full(tensors, *statements):
    layer = nn.Layer()
    for key, x in tensors.items():
        layer.register_buffer(key, paddle.to_tensor(x, "float32"))
    return dict(layer.full({"aoa_statements": statements}))


def lists(tensors):
    return {key: x.tolist() for key, x in tensors.items()}


@pytest.mark.parametrize(
    ("parts", "how", "joined"),
    [
        ("q, k, v", f"fused_qkv, {HEADS}", [0, 1, 2, 3, 10, 11, 20, 21, 4, 5, 6, 7, 12, 13, 22, 23]),
        ("q, k, v", f"fused_qkv_old, {HEADS}", Q + K + V),
        ("k, v", "fused_ffn", K + V),
        ("k, v", "axis=1", K + V),
    ],
)
def test_parts_are_joined_and_split(parts, how, joined):
    given = {key: [x] for key, x in zip("qkv", (Q, K, V)) if key in parts}
    assert lists(full(given, f"{parts} -> w, {how}")) == {"w": [joined]}
    assert lists(full({"w": [joined]}, f"w -> {parts}, {how}")) == given


def test_statements_run_in_order():
    cube = np.arange(24).reshape(2, 3, 4)
    found = full(
        {"a": [K], "b": cube, "c": V, "d": Q},
        "a^T -> e", "a -> f", "f -> f, dtype='bfloat16'", "b -> b, permute='[1, 2, 0]'", "c -> _", "_ -> g",
    )  # fmt: skip
    assert lists(found) == {"b": cube.transpose(1, 2, 0).tolist(), "d": Q, "e": [[x] for x in K], "f": [K]}
    assert found["f"].dtype == paddle.bfloat16


def test_a_piece_is_loaded_through_statements(tmp_path):
    saved = {
        f"{n}.{part}": np.arange(8.0).reshape(4, 2) + 10 * n + 100 * (part == "up")
        for n in (0, 11)
        for part in ("gate", "up")
    }
    dist.save_state_dict(saved, tmp_path)
    second_rank = dist.ShardedWeight("w", paddle.zeros([2, 4]), [2, 4], [2, 8], [0, 4])
    statements = ["$LAYER_ID.gate^T, $LAYER_ID.up^T -> w.$LAYER_ID, fused_ffn", "absent.$EXPERT_ID -> x"]
    state = {"w.11": second_rank, "0.up": paddle.zeros([4, 2])}
    dist.load_state_dict(state, tmp_path, aoa_config={"aoa_statements": statements})
    assert (
        second_rank.local_tensor.tolist() == np.vstack([saved["11.gate"][2:], saved["11.up"][2:]]).T.tolist()
    )
    assert state["0.up"].tolist() == saved["0.up"].tolist()


@pytest.mark.parametrize(
    ("statement", "error", "said"),
    [
        ("z -> a", ValueError, "no tensor 'z'"),
        ("a, b -> c", ValueError, "needs an axis"),
        ("a, b -> c, axis=0", ValueError, "cannot be joined"),
        ("a -> c, d, e, axis=1", ValueError, "does not divide"),
        ("a -> c, d, e, fused_ffn", ValueError, "2 parts"),
        ("a -> b^T", NotImplementedError, "does not have"),
        ("a.* -> b", NotImplementedError, "does not have"),
        ("a -> b, scale=2", NotImplementedError, "does not have"),
    ],
)
def test_a_wrong_statement_is_refused(statement, error, said):
    with pytest.raises(error, match=said):
        full({"a": [K], "b": [Q]}, statement)


@pytest.mark.filterwarnings("error")
def test_a_tensor_that_is_made_of_nothing_is_left_alone(tmp_path):
    dist.save_state_dict({"a": paddle.ones([1])}, tmp_path)
    state = {key: paddle.zeros([1]) for key in "ab"}
    dist.load_state_dict(
        state, tmp_path, aoa_config={"aoa_statements": ["_ -> b", "b -> b, dtype='float32'"]}
    )
    assert lists(state) == {"a": [1], "b": [0]}


def test_an_optimizer_resumes_by_the_models_keys(tmp_path):
    def built():
        net = nn.Sequential(nn.Linear(2, 3, bias_attr=False)).to(dtype="bfloat16")
        return net, paddle.optimizer.AdamW(0.1, parameters=net.parameters(), multi_precision=True)

    def step(net, optimizer):
        net(paddle.ones([1, 2], "bfloat16")).square().sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        return {key: x.local_tensor.tolist() for key, x in state_of(net, optimizer).items()}

    def state_of(net, optimizer):
        return (model := net.sharded_state_dict()) | optimizer.sharded_state_dict(model)

    step(*(first := built()))
    dist.save_state_dict(state_of(*first), tmp_path)
    described = paddle.load(str(tmp_path / "0.metadata")).state_dict_metadata
    slots = "", ".moment1_0", ".moment2_0", ".beta1_pow_acc_0", ".beta2_pow_acc_0", ".w_0"
    assert set(described) == {f"0.weight{slot}" for slot in slots}
    assert [(x.global_shape, x.dtype) for x in described["0.weight"]] == [((2, 3), "bfloat16")]
    net, optimizer = built()
    optimizer._create_accumulators(None, net.parameters())
    dist.load_state_dict(state_of(net, optimizer), tmp_path)
    assert step(net, optimizer) == step(*first)


def test_a_ranks_file_under_paddles_name_leads_to_its_pieces(tmp_path):
    dist.save_state_dict({"w": paddle.arange(4).astype("bfloat16")}, tmp_path)
    (tmp_path / "1_0.distcp").write_bytes((tmp_path / "0_0.distcp").read_bytes())  # as two ranks left it
    dist.save_state_dict({"w": paddle.arange(3).astype("bfloat16")}, tmp_path)
    (name,) = paddle.load(str(tmp_path / "0.metadata")).storage_metadata.values()
    assert [x.name for x in tmp_path.glob("*.distcp")] == [name] == ["0_0.distcp"]
    (piece,) = paddle.load(str(tmp_path / name)).values()
    assert piece.dtype == paddle.bfloat16 and piece.tolist() == [0, 1, 2]
    (shard,) = tmp_path.glob("*.safetensors")
    shard.write_bytes(shard.read_bytes()[:-1] + b"x")
    with pytest.raises(ValueError, match="damaged"):
        paddle.load(str(tmp_path / name))


def test_the_metadata_leads_to_the_manifest_and_may_be_absent(tmp_path):
    dist.save_state_dict({"w": paddle.ones([2]), "epoch": 3}, tmp_path)
    assert dist.load_merged_state_dict(tmp_path, unique_id=0)["epoch"] == 3
    (tmp_path / "0.metadata").unlink()
    assert dist.load_merged_state_dict(tmp_path)["w"].tolist() == [1, 1]


def test_a_program_describes_pieces_of_its_own():
    flat, ways = utils.flatten_state_dict({"a": {"w": paddle.zeros([4])}})
    assert ways == {"a.w": ("a", "w")}
    halves = [metadata.LocalTensorMetadata((start,), (2,), "float32") for start in (0, 2, 0)]
    pieces = utils.merge_state_dict_metadata([{"a.w": x} for x in halves])
    assert pieces == {"a.w": halves[:2]}
    files = dedup_key_in_dict(
        {metadata.LocalTensorIndex("a.w", x.global_offset): f"f{n}"} for n, x in enumerate(halves)
    )
    assert reading.get_rank_to_read_files({0: files.values()}, {0: ["f2", "f1", "f0"]}) == ["f0", "f1"]
    sources = {"f0": {"a.w": paddle.zeros([2]) + 1}, "f1": {"a.w": paddle.zeros([2]) + 2}}
    reading._load_state_dict(flat, sources, [metadata.Metadata(pieces, files)])
    assert flat["a.w"].tolist() == [1, 1, 2, 2]
