"""The operators whose sizes depend on boxes are traced and exported once, for all sizes."""

import json

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle.vision import ops

from .detection_cases import CASES


def assert_as_in_eager_mode(function, feed, found):
    assert not isinstance(found, str), found
    for x, y in zip(found, function(*map(paddle.to_tensor, feed)), strict=True):
        assert (x.dtype, x.shape) == (y.numpy().dtype, y.numpy().shape)
        np.testing.assert_allclose(x, y.numpy(), atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_program_takes_any_boxes(name, each_tier):
    function, specs, feeds = CASES[name]
    paddle.enable_static()
    try:
        with paddle.static.program_guard(program := paddle.static.Program()):
            results = function(*(paddle.static.data(f"x{n}", x.shape, x.dtype) for n, x in enumerate(specs)))
        run = paddle.static.Executor().run
        answers = [run(program, {f"x{n}": x for n, x in enumerate(feed)}, results) for feed in feeds]
    finally:
        paddle.disable_static()
    for feed, found in zip(feeds, answers):
        assert_as_in_eager_mode(function, feed, found)


@pytest.mark.parametrize("name", CASES)
def test_the_predictor_traces_an_export(name, tmp_path):
    function, specs, feeds = CASES[name]
    paddle.jit.save(function, prefix := str(tmp_path / "model"), specs)
    predictor = paddle.inference.create_predictor(
        paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    )
    for feed in feeds:
        found = predictor.run([*map(paddle.to_tensor, feed)])
        assert_as_in_eager_mode(function, feed, [y.numpy() for y in found])
    assert predictor._function.traceable


@pytest.mark.parametrize("name", CASES)
def test_the_real_paddle_agrees_with_an_export(name, tmp_path, real_paddle):
    function, specs, feeds = CASES[name]
    paddle.jit.save(function, prefix := str(tmp_path / "model"), specs)
    for feed, found in zip(feeds, real_paddle("run", [(prefix, feed) for feed in feeds]), strict=True):
        assert_as_in_eager_mode(function, feed, found)


def test_an_export_holds_the_operations_of_paddle(tmp_path):
    function, specs, _ = CASES["two stages"]
    paddle.jit.save(function, str(tmp_path / "model"), specs)
    (block,) = json.loads((tmp_path / "model.json").read_text())["program"]["regions"][0]["blocks"]
    own = {"generate_proposals", "distribute_fpn_proposals", "roi_align", "multiclass_nms3"}
    assert own <= {operation["#"].removeprefix("1.") for operation in block["ops"]}


def test_boxes_without_area_that_touch_suppress_each_other_as_in_paddle():
    lines, by = (
        paddle.to_tensor([[0.0, 1, 4, 1], [2, 1, 6, 1], [7, 1, 8, 1]]),
        paddle.to_tensor([0.9, 0.8, 0.7]),
    )
    index = paddle._C_ops.multiclass_nms3(lines[None], by[None, None], None, 0, -1, -1, 0.5, True, 1, -1)[1]
    assert index.flatten().tolist() == [0, 2]
    assert (
        ops.nms(lines).tolist()
        == ops.nms(lines, 0.3, by, paddle.zeros([3], "int64"), [0]).tolist()
        == [0, 1, 2]
    )
