"""Checkpoints that other tools wrote, which are not part of this project, and the real Paddle as a reader."""

import os
import subprocess
from pathlib import Path

import pytest

from oarlock import paddle

dist = paddle.distributed
SAMPLES = Path(os.environ.get("OARLOCK_TEST_CHECKPOINTS", "absent")).absolute()
ORACLE = os.environ.get("OARLOCK_TEST_PADDLE")

# Each tensor counts up from its first element.
FIRST = {
    "row": 0,
    "col": 100,
    "uneven": 200,
    "empty_tail": 300,
    "bias": 400,
    "bf16": 0,
    "moment": 500,
    "step": 7,
}
FIRST |= {
    "grid": 600,
    "grid_uneven": 700,
    "grid_swapped": 800,
    "half_replicated": 900,
    "ragged": 200,
    "flat": 600,
}


def leaves(nest):
    for key, item in nest.items():
        yield from leaves(item) if isinstance(item, dict) else [(key.rpartition(".")[2], item)]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="set OARLOCK_TEST_CHECKPOINTS to a folder of samples")
def test_samples_are_read_resharded_and_merged(ckpt):
    folders = sorted({x.parent for x in SAMPLES.glob("*/**/*") if x.is_file()})
    assert folders
    for folder in folders:
        ckpt("reshard", folder, "out", "--mesh", 3, "--force")
        ckpt("merge", "out", "out.safetensors", "--force")
        assert "identical" in ckpt("diff", folder, "out.safetensors")
        found = {key: x for key, x in leaves(dist.load_merged_state_dict(folder)) if key in FIRST}
        assert len(found) >= 3
        for key, x in found.items():
            assert x.flatten().tolist() == list(range(FIRST[key], FIRST[key] + x.size)), (folder, key)


READER = """
import numpy as np, paddle, paddle.distributed as dist
assert paddle.__name__ == "paddle"
wanted = np.arange(60000, dtype="float32").reshape(200, 300)
state = {"model.w": paddle.zeros([200, 300]), "model.h": paddle.zeros([5], "bfloat16")}
dist.load_state_dict(state, "sharded")
merged = paddle.load("merged.pdparams")
for w, h in state.values(), (merged["w"], merged["h"]):
    assert np.array_equal(w.numpy(), wanted) and h.astype("float32").tolist() == [0, 1, 2, 3, 4]
dist.save_state_dict(state, "back")
"""


@pytest.mark.skipif(not ORACLE, reason="set OARLOCK_TEST_PADDLE to an interpreter that has the real Paddle")
def test_the_real_paddle_reads_what_is_written(ckpt):
    model = {"w": paddle.arange(60000.0).reshape([200, 300]), "h": paddle.arange(5).astype("bfloat16")}
    dist.save_state_dict({"model": model}, "ours")
    Path("layout.toml").write_text('mesh = "2x2"\n[[tensor]]\nmatch = "*.w"\nsplit = [0, 1]')
    ckpt("reshard", "ours", "sharded", "--layout", "layout.toml", "--format", "paddle")
    ckpt("merge", "ours", "merged.pdparams", "--only", "model")
    done = subprocess.run([ORACLE, "-c", READER], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert "identical" in ckpt("diff", "back", "ours")


FLOAT8 = """
import paddle, paddle.distributed as dist
assert paddle.__name__ == "paddle"
state = {"w": paddle.zeros([3], paddle.float8_e4m3fn)}
dist.load_state_dict(state, "sharded")
for w in state["w"], paddle.load("merged.pdparams")["w"], paddle.load("saved.pdparams")["w"]:
    assert w.numpy().tolist() == [56, -60, 42]
dist.save_state_dict({"w": paddle.to_tensor([1, -3, 0.3]).astype(paddle.float8_e4m3fn)}, "back")
"""


def test_float8_passes_through_each_format(ckpt):
    state = {"w": paddle.to_tensor([1, -3, 0.3], paddle.float8_e4m3fn)}
    dist.save_state_dict(state, "ours")
    paddle.save(state, "saved.pdparams")
    ckpt("reshard", "ours", "sharded", "--mesh", 1, "--format", "paddle")
    ckpt("merge", "ours", "merged.pdparams")
    ckpt("merge", "ours", "merged.safetensors")
    paths = ["ours", "saved.pdparams", "sharded", "merged.pdparams", "merged.safetensors"]
    if ORACLE:
        paths.append("back")
        done = subprocess.run([ORACLE, "-c", FLOAT8], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
    for path in paths:
        dist.load_state_dict(found := {"w": paddle.zeros([3], paddle.float8_e4m3fn)}, path)
        assert found["w"].tolist() == [1, -3, 0.3125]
        assert "identical" in ckpt("diff", path, "ours")
