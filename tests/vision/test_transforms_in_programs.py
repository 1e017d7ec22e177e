"""A recorded transform draws in each run, and gives images that eager code could have given."""

import itertools
import random

import numpy as np
import pytest

from oarlock import paddle
from oarlock.paddle import static
from oarlock.paddle.vision import transforms as T

IMAGE = np.random.default_rng(0).random((3, 6, 7), "float32")


def recorded(transform, shape=IMAGE.shape, dtype="float32"):
    """A function that runs the transform as a program."""
    program = static.Program()
    paddle.seed(0)
    paddle.enable_static()
    try:
        with static.program_guard(program, static.Program()):
            result = transform(static.data("x", shape, dtype))
    finally:
        paddle.disable_static()
    return lambda image=IMAGE: static.Executor().run(program, {"x": image}, [result])[0]


def eager(function, *arguments, **keywords):
    return function(paddle.to_tensor(IMAGE), *arguments, **keywords).numpy()


def chosen(run, candidates, runs=12):
    """Which of the candidates the runs give. Each must give one."""
    found = set()
    for result in (run() for _ in range(runs)):
        gaps = [np.abs(result - candidate).max() for candidate in candidates]
        assert min(gaps) < 1e-4
        found.add(int(np.argmin(gaps)))
    return found


def boxes():
    spans = [[(a, b - a) for a, b in itertools.combinations(range(n + 1), 2)] for n in IMAGE.shape[1:]]
    return [(top, left, height, width) for (top, height), (left, width) in itertools.product(*spans)]


@pytest.mark.parametrize(("transform", "axis"), [(T.RandomHorizontalFlip, 2), (T.RandomVerticalFlip, 1)])
def test_a_flip_happens_with_its_probability(transform, axis):
    both = [IMAGE, np.flip(IMAGE, axis)]
    assert [chosen(recorded(transform(prob)), both) for prob in (0, 0.5, 1)] == [{0}, {0, 1}, {1}]


@pytest.mark.parametrize("shape", [IMAGE.shape, (3, None, None)])
def test_a_crop_reaches_every_place(shape):
    places = [IMAGE[:, top : top + 5, left : left + 5] for top in range(2) for left in range(3)]
    assert len(chosen(recorded(T.RandomCrop(5), shape), places, runs=50)) == 6


def test_a_crop_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="cannot crop 7 by 7"):
        recorded(T.RandomCrop(7))
    with pytest.raises(IndexError):
        recorded(T.RandomCrop(7), (3, None, None))()


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic", "area"])
def test_a_resized_crop_is_a_crop_that_is_resized(interpolation):
    def resized(top, left, height, width):
        return eager(lambda x: T.resize(T.crop(x, top, left, height, width), (4, 8), interpolation))

    with paddle.device.device_guard("reference"):
        squares = [resized(*box) for box in boxes() if box[2] == box[3] >= 4]
        middle = resized(2, 0, 2, 7)
    transform = T.RandomResizedCrop((4, 8), (0.4, 0.9), (1, 1), interpolation)
    assert len(chosen(recorded(transform, (3, None, None)), squares)) > 4
    assert chosen(recorded(T.RandomResizedCrop((4, 8), (1, 1), (4, 4), interpolation)), [middle], 1) == {0}


@pytest.mark.parametrize("inplace", [False, True])
def test_erasing_fills_one_rectangle(inplace):
    def erased(top, left, height, width):
        image = IMAGE.copy()
        image[:, top : top + height, left : left + width] = np.reshape([2, 3, 4], (3, 1, 1))
        return image

    transform = T.RandomErasing(1, (0.2, 0.3), value=[2, 3, 4], inplace=inplace)
    run = recorded(lambda x: (transform(x), x)[inplace], (3, None, None))
    assert len(chosen(run, [erased(*box) for box in boxes() if 5 <= box[2] * box[3] <= 18])) > 6


@pytest.mark.parametrize(
    "transform",
    [
        T.RandomRotation((25, 25), "bilinear", center=(2, 3), fill=0.5),
        T.RandomAffine((20, 20), scale=(1.2, 1.2), shear=(10, 10, -5, -5), interpolation="bilinear"),
        T.BrightnessTransform((1.3, 1.3)),
        T.ContrastTransform((0.6, 0.6)),
        T.SaturationTransform((1.5, 1.5)),
        T.HueTransform((0.2, 0.2)),
    ],
    ids=lambda transform: type(transform).__name__,
)
def test_a_range_of_one_value_gives_the_eager_image(transform):
    np.testing.assert_allclose(recorded(transform)(), eager(transform), atol=1e-4)


def test_an_affine_map_moves_by_whole_pixels():
    moves = [eager(T.affine, 0, (across, 0), 1, 0) for across in range(-2, 3)]
    assert len(chosen(recorded(T.RandomAffine(0, (0.4, 0))), moves, runs=30)) == 5


def test_a_perspective_pulls_the_corners_in():
    starts = np.array([[0, 0], [6, 0], [6, 5], [0, 5]])
    pulls = np.reshape(list(itertools.product((0, 1), repeat=8)), (-1, 4, 2)) * np.where(starts, -1, 1)
    images = [eager(T.perspective, starts, starts + pull, "bilinear") for pull in pulls]
    assert len(chosen(recorded(T.RandomPerspective(1, 0.4, "bilinear")), images)) > 8


def test_colour_jitter_shuffles_its_steps():
    steps = T.BrightnessTransform((1.7, 1.7)), T.ContrastTransform((0.5, 0.5)), T.HueTransform((0.2, 0.2))
    orders = [eager(T.Compose(order)) for order in itertools.permutations(steps)]
    assert len(chosen(recorded(T.ColorJitter((1.7, 1.7), (0.5, 0.5), 0, (0.2, 0.2))), orders, 30)) > 3


VARIED = [
    T.RandomCrop(4, padding=1),
    T.RandomResizedCrop(5),
    T.RandomRotation(60),
    T.RandomAffine(30, (0.2, 0.2), (0.8, 1.2), 10),
    T.RandomPerspective(0.9),
    T.RandomErasing(0.9, value="random"),
    T.ColorJitter(0.4, hue=0.2),
]


@pytest.mark.parametrize("transform", VARIED, ids=lambda transform: type(transform).__name__)
def test_an_export_draws_in_each_run(transform, tmp_path):
    before = random.getstate()
    paddle.jit.save(transform, tmp_path / "model", [static.InputSpec(IMAGE.shape)])
    assert random.getstate() == before
    paddle.seed(0)
    with paddle.device.device_guard("reference"):
        model = paddle.jit.load(tmp_path / "model")
        assert len({eager(model).tobytes() for _ in range(4)}) > 2


def test_batches_of_bytes_keep_their_dtype():
    batch = (np.stack([IMAGE, IMAGE]) * 255).astype("uint8")
    with paddle.device.device_guard("reference"):
        result = recorded(T.Compose(VARIED), batch.shape, "uint8")(batch)
    assert (result.shape, result.dtype) == ((2, 3, 5, 5), np.uint8) and result.any()


def test_a_size_that_depends_on_the_draw_is_refused_with_its_line():
    with pytest.raises(TypeError, match=r"test_transforms_in_programs\.py:\d+: with expand=True"):
        recorded(T.RandomRotation(30, expand=True))


@pytest.mark.parametrize("transform", VARIED[2:5], ids=lambda transform: type(transform).__name__)
def test_a_warp_of_an_unknown_size_is_refused_with_its_line(transform):
    with pytest.raises(TypeError, match=r"test_transforms_in_programs\.py"):
        recorded(transform, (3, None, None))
