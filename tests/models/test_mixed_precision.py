import numpy as np
import pytest

from oarlock import paddle
from oarlock.formats import model_files
from oarlock.paddle import inference, nn
from oarlock.paddle.inference import PlaceType, PrecisionType
from oarlock.paddle.static import InputSpec
from oarlock.paddle.static.nn import while_loop

IMAGE = np.random.default_rng(0).standard_normal((2, 3, 9, 7), "float32")


@pytest.fixture
def convert(tmp_path):
    """Saves a layer as `whole`, with an output called `scores`, and converts it to `new/mixed`."""

    def convert(layer, precision=PrecisionType.Half, **options):
        paddle.jit.save(layer, tmp_path / "whole", [InputSpec([None, 3, None, None], name="image")])
        old, new = model_files.paths_of(tmp_path / "whole"), model_files.paths_of(tmp_path / "new" / "mixed")
        (graph := tmp_path / "whole.json").write_text(graph.read_text().replace("fetch_name_0", "scores"))
        inference.convert_to_mixed_precision(*old, *new, precision, PlaceType.GPU, **options)
        return model_files.read_graph(new[0])

    return convert


@pytest.fixture
def network():
    paddle.seed(0)
    parts = nn.Conv2D(3, 8, 3, bias_attr=False), nn.BatchNorm2D(8), nn.ReLU(), nn.AdaptiveAvgPool2D(1)
    return nn.Sequential(*parts, nn.Flatten(), nn.Linear(8, 4), nn.Softmax())


def dtypes_by_shape(model):
    return {(x.shape, x.dtype.name) for x in model.parameters}


@pytest.mark.parametrize(
    ("precision", "half", "error"),
    [(PrecisionType.Half, "float16", 2e-3), (PrecisionType.Bfloat16, "bfloat16", 2e-2)],
)
def test_products_and_their_weights_are_lowered(precision, half, error, network, convert, predict, tmp_path):
    model = convert(network, precision)
    assert dtypes_by_shape(model) == {
        ((8, 3, 3, 3), half),
        ((8,), "float32"),
        ((8, 4), half),
        ((4,), "float32"),
    }
    assert [(x.name, x.type_text) for x in model.inputs + model.outputs] == [
        ("image", "float32[-1, 3, -1, -1]"),
        ("scores", "float32[-1, 4]"),
    ]
    (whole,), (mixed,) = predict(tmp_path / "whole", IMAGE), predict(tmp_path / "new" / "mixed", IMAGE)
    assert 0 < abs(whole - mixed).max() < error


def test_the_lists_choose_operators(network, convert):
    assert ((8, 3, 3, 3), "float32") in dtypes_by_shape(convert(network, black_list={"conv2d"}))
    scaled = nn.PReLU(3)
    assert dtypes_by_shape(convert(scaled)) == {((3,), "float32")}
    assert dtypes_by_shape(convert(scaled, white_list={"prelu", "reshape2"})) == {((3,), "float16")}


def test_inputs_and_outputs_may_be_lowered_too(network, convert, predict, tmp_path):
    model = convert(network, keep_io_types=False)
    assert {x.dtype.name for x in model.inputs + model.outputs} == {"float16"}
    (mixed,) = predict(tmp_path / "new" / "mixed", IMAGE.astype("float16"))
    np.testing.assert_allclose(mixed, predict(tmp_path / "whole", IMAGE)[0], atol=2e-3)


def test_loops_sizes_from_data_and_large_numbers_survive(convert, predict, tmp_path):
    def forward(x):
        rows = x.transpose([0, 2, 3, 1]).reshape([-1, 3])
        rows = rows[rows[:, 0] > 0]
        turn = paddle.zeros([], "int64")
        _, rows = while_loop(
            lambda n, _: n < x.shape[0], lambda n, h: [n + 1, (h @ weight).tanh()], [turn, rows]
        )
        return ((rows @ weight).abs() + 1) * 1e6

    weight = paddle.to_tensor(IMAGE[0, :, :3, 0])
    convert(forward)
    (whole,), (mixed,) = predict(tmp_path / "whole", IMAGE), predict(tmp_path / "new" / "mixed", IMAGE)
    assert 0 < abs(mixed / whole - 1).max() < 2e-2


def test_other_precisions_are_refused(network, convert):
    with pytest.raises(ValueError, match="must be Half or Bfloat16"):
        convert(network, PrecisionType.Int8)
