import json
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from typer.testing import CliRunner

from oarlock import paddle
from oarlock.cli.app import app
from oarlock.formats.checkpoints import native, storage, streaming
from oarlock.formats.checkpoints.opening import open_checkpoint

dist = paddle.distributed
rng = np.random.default_rng(0)
ROWS, COLUMNS = rng.standard_normal((10, 6), "float32"), rng.standard_normal((130, 300), "float32")
SPLITS = '[[tensor]]\nmatch = "*rows"\nsplit = [0, -1]\n[[tensor]]\nmatch = "*columns"\nsplit = [-1, 0]\n'


def pieces(path, key):
    """Each rank's, as the format's own library reads them."""
    files = sorted(Path(path).glob("rank*"), key=lambda x: int(x.name[4:].partition("-")[0]))
    return [found[key] for found in map(safetensors.numpy.load_file, files) if key in found]


@pytest.fixture
def four(ckpt):
    dist.save_state_dict({"model": {"rows": ROWS, "columns": COLUMNS}, "step": 7, "note": "a"}, "whole")
    Path("layout.toml").write_text(SPLITS)
    ckpt("reshard", "whole", "four", "--mesh", 4, "--layout", "layout.toml")
    return "four"


@pytest.mark.parametrize("dtype", storage.TYPES)
def test_any_layout_to_any_and_back(ckpt, monkeypatch, dtype):
    """Small blocks and chunks put their edges inside these small tensors."""
    for module in storage, streaming:
        monkeypatch.setattr(module, "CHUNK", 208)
        monkeypatch.setattr(module, "BLOCK", 64)
    chance, type, arrays = random.Random(dtype), storage.TYPES[dtype], {}
    for number in range(12):
        shape = [chance.choice([0, 1, 2, 3, 5, 8, 10, 17]) for _ in range(chance.randint(0, 3))]
        data = chance.randbytes(int(np.prod(shape)) * type.itemsize)
        arrays[f"t{number}"] = np.frombuffer(data, type.numpy).reshape(shape)
    dist.save_state_dict(arrays, "step0")
    layouts = []
    for _ in range(2):
        mesh = [chance.randint(1, 4) for _ in range(chance.randint(1, 3))]
        axes = {key: chance.sample([*range(len(mesh)), *[-1] * x.ndim], x.ndim) for key, x in arrays.items()}
        layouts.append((mesh, axes))
    for step, (mesh, axes) in enumerate([*layouts, layouts[0]], 1):
        rules = "".join(f'[[tensor]]\nmatch = "{key}"\nsplit = {split}\n' for key, split in axes.items())
        Path("layout.toml").write_text(f"mesh = {mesh}\n{rules}")
        ckpt("reshard", f"step{step - 1}", f"step{step}", "--layout", "layout.toml")
        for key, entry in open_checkpoint(f"step{step}").entries.items():
            assert (entry.shape, entry.type) == (arrays[key].shape, type)
            assert sum(piece.box.size for piece in entry.pieces) == arrays[key].size
            for _, source, rank in entry.pieces:
                part, place = arrays[key], np.unravel_index(rank, mesh)
                for axis, by in enumerate(axes[key]):
                    width = -(-part.shape[axis] // mesh[by])
                    index = slice(None) if by == -1 else slice(place[by] * width, (place[by] + 1) * width)
                    part = part[(*[slice(None)] * axis, index)]
                assert source.path.read_bytes()[source.offset :][: source.length] == part.tobytes()


def test_a_new_mesh_keeps_the_split_axes(ckpt, four):
    assert [len(x) for x in pieces(four, "model.rows")] == [3, 3, 3, 1]
    ckpt("reshard", four, "two", "--mesh", "2x2")
    assert np.array_equal(pieces("two", "model.rows"), np.split(ROWS, 2))
    assert np.array_equal(pieces("two", "model.columns"), np.split(COLUMNS, 2, 1))
    assert "axis 1 in 2" in ckpt("inspect", "two")
    assert "match their checksums" in ckpt("verify", "two")
    assert "identical" in ckpt("diff", four, "two")


@pytest.mark.parametrize(
    "command",
    [
        ["merge", "out.safetensors"],
        ["merge", "out.pdparams"],
        ["merge", "out"],
        ["merge", "out", "--max-shard-size", "1KB"],
        ["merge", "out", "--format", "oarlock"],
        ["reshard", "out", "--mesh", "3", "--format", "paddle"],
    ],
)
def test_each_format_is_written_and_read_back(ckpt, four, command):
    verb, out, *options = command
    assert "Would write" in ckpt(verb, four, out, *options, "--dry-run") and not Path(out).exists()
    said = ckpt(verb, four, out, *options)
    assert ("note is left out" in said) == ("paddle" in options)
    assert "pass --force" in ckpt(verb, four, out, *options, status=1)
    if Path(out).is_dir():
        Path(out, "config.txt").write_text("kept")
    ckpt(verb, four, out, *options, "--force")
    assert Path(out).is_file() or Path(out, "config.txt").read_text() == "kept"
    state = {"model": {"rows": paddle.zeros([10, 6]), "columns": paddle.zeros([130, 300])}, "step": 0}
    dist.load_state_dict(state, out)
    assert np.array_equal(state["model"]["rows"], ROWS) and np.array_equal(state["model"]["columns"], COLUMNS)
    assert state["step"] == 7 and type(state["step"]) is int
    assert {x.name for x in Path().iterdir()} == {"whole", "four", "layout.toml", out}


def test_other_readers_take_the_merged_files(ckpt, four):
    ckpt("merge", four, "out.safetensors")
    assert np.array_equal(safetensors.numpy.load_file("out.safetensors")["model.columns"], COLUMNS)
    ckpt("merge", four, "out.pdparams", "--only", "model")
    assert np.array_equal(pickle.loads(Path("out.pdparams").read_bytes())["columns"], COLUMNS)
    assert np.array_equal(paddle.load("out.pdparams")["rows"], ROWS)
    ckpt("merge", four, "hub", "--max-shard-size", "1KB")
    homes = json.loads(Path("hub/model.safetensors.index.json").read_text())["weight_map"]
    assert np.array_equal(safetensors.numpy.load_file(f"hub/{homes['model.rows']}")["model.rows"], ROWS)
    assert len(set(homes.values())) == 2


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_a_saved_state_dict_is_a_checkpoint(ckpt, protocol):
    state = {
        "w": paddle.to_tensor(COLUMNS),
        "t": np.asfortranarray(COLUMNS),
        "h": paddle.ones([2], "bfloat16"),
    }
    paddle.save(state, "model.pdparams", protocol=protocol)
    ckpt("reshard", "model.pdparams", "out", "--mesh", 1)
    found = dist.load_merged_state_dict("out")
    assert np.array_equal(found["w"], COLUMNS) and np.array_equal(found["t"], COLUMNS)
    assert found["h"].dtype == paddle.bfloat16 and found["h"].tolist() == [1, 1]


def test_a_checkpoint_is_resharded_in_its_own_folder(ckpt, four):
    ckpt("reshard", four, four, "--mesh", 2, "--force")
    assert len(list(Path(four).iterdir())) == 6 and "identical" in ckpt("diff", four, "whole")


def test_diff_says_what_differs(ckpt, four):
    (rows := ROWS.copy())[3, 1] += 0.5
    dist.save_state_dict({"model": {"rows": rows, "columns": COLUMNS.T}, "step": 8}, "other")
    assert sorted(ckpt("diff", four, "other", status=1).splitlines()) == [
        "model.columns: float32[130, 300] and float32[300, 130]",
        "model.rows: 1 of 60 elements differ, by up to 0.5",
        "note: only in the first",
        "step: 7 and 8",
    ]


def test_a_flipped_bit_anywhere_is_refused(ckpt, four):
    chance = random.Random(0)
    unread = {Path(four, "0.metadata"), *Path(four).glob("*.distcp")}
    for path in sorted(set(Path(four).iterdir()) - unread):
        good = path.read_bytes()
        for at in (0, 9, len(good) - 1, *(chance.randrange(len(good)) for _ in range(12))):
            path.write_bytes(good[:at] + bytes([good[at] ^ 1 << chance.randrange(8)]) + good[at + 1 :])
            said = ckpt("verify", four, status=1)
            assert "error:" in said and (path.name == "manifest.json" or "'model." in said)
            ckpt("merge", four, "out.safetensors", status=1)
        path.write_bytes(good)
    assert {x.name for x in Path().iterdir()} == {"whole", "four", "layout.toml"}


@pytest.mark.parametrize(
    ("harm", "said"), [(Path.unlink, "is missing"), (lambda x: x.write_text(""), "0 bytes")]
)
def test_a_lost_shard_is_refused_with_what_it_held(ckpt, four, harm, said):
    harm(next(Path(four).glob("rank2*")))
    errors = ckpt("reshard", four, "out", "--mesh", 2, status=1)
    assert said in errors and "'model.rows'" in errors and not Path("out").exists()


def test_a_piece_with_other_axes_than_its_tensor_is_refused(ckpt, four):
    manifest = json.loads((path := Path(four, "manifest.json")).read_text())
    manifest["tensors"][0]["shape"].append(1)
    path.write_text(json.dumps(manifest | {"checksum": native._seal(manifest)}))
    assert "has 3 axes, but a piece" in ckpt("inspect", four, status=1)


def fused(parts, degree):
    return np.concatenate([np.split(x, degree, -1)[rank] for rank in range(degree) for x in parts], -1)


@pytest.mark.parametrize(
    ("widths", "rule"),
    [((16, 8, 8), 'fused = "qkv"\nheads = 8\nkv_heads = 4'), ((12, 12), 'fused = "gate_up"')],
)
def test_fused_weights_and_their_moments_keep_their_order(ckpt, widths, rule):
    parts = [rng.standard_normal((3, width), "float32") for width in widths]
    weight = paddle.create_parameter([3, sum(widths)], "float32")
    weight.set_value(fused(parts, 1))
    moment = f"{weight.name}_moment1_0"
    dist.save_state_dict({"model": {"block.w": weight}, "opt": {moment: -weight}}, "one")
    Path("layout.toml").write_text(f'[[tensor]]\nmatch = "model.*.w"\nsplit = [-1, 0]\n{rule}')
    ckpt("reshard", "one", "four", "--mesh", 4, "--layout", "layout.toml")
    ckpt("reshard", "four", "two", "--mesh", 2)
    ckpt("reshard", "four", "paddle", "--mesh", 4, "--format", "paddle")  # which forgets what is fused
    ckpt("reshard", "paddle", "again", "--mesh", 2, "--layout", "layout.toml")
    for folder, degree in ("four", 4), ("two", 2), ("again", 2):
        assert np.array_equal(np.hstack(pieces(folder, "model.block.w")), fused(parts, degree))
        assert np.array_equal(np.hstack(pieces(folder, f"opt.{moment}")), -fused(parts, degree))
        assert "identical" in ckpt("diff", folder, "one")
    assert "do not divide among 8 ranks" in ckpt("reshard", "two", "bad", "--mesh", 8, status=1)
    half = sum(widths) // 2
    share = dist.ShardedWeight("w", paddle.zeros([3, half]), (3, half), weight.shape, (0, half))
    dist.load_state_dict({"model.block.w": share}, "four")
    assert np.array_equal(share.local_tensor, fused(parts, 2)[:, half:])
    kind = "fused_ffn" if len(widths) == 2 else "fused_qkv_old, num_heads=8, num_key_value_groups=4"
    config = {"aoa_statements": [f"model.block.w -> w, {kind}"]}
    assert np.array_equal(dist.load_merged_state_dict("paddle", aoa_config=config)["w"], fused(parts, 1))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('[[tensor]]\nmatch = "*rows"\nsplits = [0]', "did you mean 'split'"),
        ('[[tensor]]\nmatch = "nothing"\nsplit = [0]', "'nothing' matches no tensor"),
        ('[[tensor]]\nmatch = "*rows"\nsplit = [0]', "'model.rows': split [0] does not fit"),
        ('[[tensor]]\nmatch = "*rows"\nsplit = [0, 0]', "distinct axes"),
        ('[[tensor]]\nmatch = "*rows"\nfused = "qkv"', "needs the number of heads"),
        ('[[tensor]]\nmatch = "*rows"\nfused = "qkv"\nheads = "2"', "heads must be a whole number, not '2'"),
        ("mesh = ", "layout.toml"),
    ],
)
def test_a_bad_layout_file_is_explained(ckpt, four, text, problem):
    Path("layout.toml").write_text(text)
    assert problem in ckpt("reshard", four, "out", "--mesh", 2, "--layout", "layout.toml", status=1)


@pytest.mark.parametrize("format", ["oarlock", "paddle", "huggingface", "safetensors", "pdparams"])
def test_every_command_takes_spaces_and_accents(ckpt, four, format):
    (home := Path("mes modèles [été]")).mkdir()
    layout = Path("layout.toml").rename(home / "ma découpe.toml")
    whole, cut = home / f"à part.{format}", home / "coupé en 2"
    assert str(whole) in ckpt("merge", four, whole, "--format", format, "--layout", layout)
    ckpt("reshard", whole, cut, "--mesh", 2, "--layout", layout)
    assert np.array_equal(pieces(cut, "model.rows"), np.split(ROWS, 2))
    assert "model.rows" in ckpt("inspect", whole) and "are whole" in ckpt("verify", whole)
    assert "identical" in ckpt("diff", whole, cut)


def test_a_key_is_escaped_where_it_cannot_be_shown(ckpt):
    dist.save_state_dict({"é模\x1b[2J": ROWS}, "saved")
    result = CliRunner(charset="latin1").invoke(app, "ckpt inspect saved")
    assert result.exit_code == 0 and r"é\u6a21\x1b[2J" in result.output


def test_a_layout_file_from_notepad(ckpt, four):
    Path("layout.toml").write_text(f'mesh = "2"\n{SPLITS}', "utf-8-sig", newline="\r\n")
    ckpt("reshard", "whole", "out", "--layout", "layout.toml")
    assert np.array_equal(pieces("out", "model.rows"), np.split(ROWS, 2))


@pytest.mark.parametrize("name", ["0.metadata", ".metadata", "model.pdparams", "a_dist0.pdattr"])
def test_no_pickle_runs_code(ckpt, name):
    Path("trap").mkdir()
    Path("trap", name).write_bytes(b"cos\nmkdir\n(Vsprung\ntR.")
    assert "could run code" in ckpt("inspect", "trap", status=1) and not Path("sprung").exists()


def test_the_command_needs_neither_the_runtime_nor_llvm(ckpt, four):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "oarlock",
        "ckpt",
        "reshard",
        four,
        "out",
        "--mesh",
        "2",
    ]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "checkpoints" in imports and "oarlock.runtime" not in imports and "llvmlite" not in imports


def test_only_takes_the_values_under_a_dotted_key_too(ckpt):
    dist.save_state_dict({"run": {"model": {"rows": ROWS, "step": 7}, "epoch": 1}}, "nested")
    ckpt("merge", "nested", "out.safetensors", "--only", "run.model")
    found = dist.load_merged_state_dict("out.safetensors")
    assert sorted(found) == ["rows", "step"] and found["step"] == 7
