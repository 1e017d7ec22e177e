"""What the recorded comparisons cannot show: OpenCV's results, deliberate differences, and errors."""

import sys

import numpy as np
import pytest
from PIL import Image

from oarlock import paddle
from oarlock.paddle.vision import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), "uint8")
KINDS = {
    "image": Image.fromarray,
    "array": np.array,
    "tensor": lambda pixels: paddle.to_tensor(pixels.transpose(2, 0, 1)),
}
CORNERS = np.array([[0, 0], [7, 0], [7, 5], [0, 5]])
assert_equal = np.testing.assert_array_equal


def pixels_of(image):
    return image.numpy().transpose(1, 2, 0) if isinstance(image, paddle.Tensor) else np.asarray(image)


@pytest.fixture
def cv2():
    return pytest.importorskip("cv2")


def test_arrays_are_resized_by_opencv(cv2):
    for way, flag in [
        ("bilinear", cv2.INTER_LINEAR),
        ("area", cv2.INTER_AREA),
        ("lanczos", cv2.INTER_LANCZOS4),
    ]:
        assert_equal(T.resize(PIXELS, 4, way), cv2.resize(PIXELS, (5, 4), interpolation=flag))
    assert T.resize(PIXELS[..., :1], (2, 3)).shape == (2, 3, 1)


def test_the_colours_of_arrays(cv2):
    assert_equal(T.adjust_hue(np.uint8([[[0, 0, 255]]]), 1 / 3), [[[0, 255, 0]]])
    np.testing.assert_allclose(
        T.to_grayscale(PIXELS, 3), PIXELS @ np.tile([0.299, 0.587, 0.114], (3, 1)).T, atol=0.51
    )
    np.random.seed(0)
    factor, grey = np.random.uniform(0.5, 1.5), PIXELS @ [[0.114], [0.587], [0.299]]
    np.random.seed(0)
    wanted = (grey + (PIXELS - grey) * factor).clip(0, 255)
    np.testing.assert_allclose(T.adjust_saturation(PIXELS, 0.5), wanted, atol=1.01)


def test_the_warps_of_arrays(cv2):
    assert_equal(
        T.rotate(PIXELS, 90, expand=True)[1:], np.rot90(PIXELS)[:-1]
    )  # OpenCV's centre is half a pixel off
    assert_equal(T.affine(PIXELS, 90, (0, 5), 1, 0)[:, :6], np.rot90(PIXELS[:, :6]))
    assert_equal(T.affine(PIXELS, 0, (0, 0), 1, (45, 0))[2:, 2], PIXELS[:4, 2])
    assert_equal(T.affine(PIXELS, 180, (0, 0), 1, 0, center=(3.5, 2.5)), PIXELS[::-1, ::-1])


def test_without_opencv_the_error_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(ImportError, match=r"resize: needs OpenCV.*opencv-python-headless"):
        T.resize(PIXELS, 3)


@pytest.mark.parametrize("kind", KINDS)
def test_warps_fill_what_they_uncover(kind):
    if kind == "array":
        pytest.importorskip("cv2")
    image, wanted = KINDS[kind](PIXELS), np.concatenate([np.tile([4, 5, 6], (6, 2, 1)), PIXELS[:, :-2]], 1)
    assert_equal(pixels_of(T.affine(image, 0, (2, 0), 1, 0, fill=(4, 5, 6))), wanted)
    assert_equal(pixels_of(T.perspective(image, CORNERS, np.add(CORNERS, [2, 0]), fill=(4, 5, 6))), wanted)


@pytest.mark.parametrize("kind", ["image", "tensor"])
def test_affine_turns_about_the_given_centre(kind):
    turned = T.affine(KINDS[kind](PIXELS), 180, (0, 0), 1, 0, center=(2, 3))
    assert_equal(pixels_of(turned)[:, :4], PIXELS[::-1, 3::-1])


@pytest.mark.parametrize("kind", KINDS)
def test_padding_and_cropping_agree_for_every_kind(kind):
    image, margins = KINDS[kind](PIXELS), [(2, 2), (1, 1), (0, 0)]
    assert_equal(
        pixels_of(T.pad(image, (1, 2), padding_mode="symmetric")), np.pad(PIXELS, margins, "symmetric")
    )
    assert_equal(pixels_of(T.pad(image, 1, (7, 8, 9)))[0, 0], [7, 8, 9])
    assert_equal(pixels_of(T.center_crop(image, (10, 4))), np.pad(PIXELS, margins)[:, 3:7])


@pytest.mark.parametrize("kind", KINDS)
def test_erasing_in_place_or_not(kind):
    image = KINDS[kind](PIXELS)
    erased = pixels_of(T.erase(image, 1, 2, 3, 4, 0))
    assert_equal(pixels_of(image), PIXELS)
    assert T.erase(image, 1, 2, 3, 4, 0, inplace=True) is image
    assert_equal(pixels_of(image), erased)
    assert not erased[1:4, 2:6].any()


def test_a_batch_is_transformed_like_each_of_its_images():
    batch = paddle.to_tensor(np.random.default_rng(0).random((2, 3, 6, 8), "float32"))
    transform = T.Compose([T.CenterCrop(5), T.Resize(4), T.Pad(1), T.RandomRotation((30, 30), "bilinear")])
    np.testing.assert_allclose(transform(batch)[1].numpy(), transform(batch[1]).numpy(), atol=1e-6)


def test_a_tensor_is_erased_with_noise():
    paddle.seed(0)
    np.random.seed(0)
    erased = T.RandomErasing(1, (0.5, 0.5), (1, 1), "random")(paddle.zeros([3, 20, 20])).numpy()
    assert np.count_nonzero(erased) == 3 * 14 * 14
    assert erased[erased != 0].std() == pytest.approx(1, abs=0.15)


def test_padding_keeps_a_palette():
    image = Image.fromarray(PIXELS).quantize(5)
    assert_equal(
        np.asarray(T.pad(image, 1, padding_mode="edge").convert("RGB"))[1:-1, 1:-1], image.convert("RGB")
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.hflip(PIXELS[None]), r"hflip: .* not ndarray of shape \[1, 6, 8, 3\]"),
        (lambda: T.Resize((1, 2, 3)), "Resize: size"),
        (lambda: T.resize(PIXELS, 3, "box"), "resize: interpolation"),
        (lambda: T.pad(PIXELS, (1, 2, 3)), "pad: padding"),
        (lambda: T.pad(PIXELS, -1), "pad: padding must not be negative"),
        (lambda: T.pad(paddle.ones([1, 2, 2]), 1, (1, 2, 3)), "pad: fill"),
        (lambda: T.Normalize()(PIXELS), r"normalize: 3 means .* CHW image of shape \[6, 8, 3\]"),
        (lambda: T.adjust_contrast(PIXELS / 255, 1), "adjust_contrast: an array must be uint8"),
        (lambda: T.adjust_brightness(PIXELS, -1), "adjust_brightness: the factor"),
        (lambda: T.adjust_hue(PIXELS, 0.6), "adjust_hue: hue_factor"),
        (lambda: T.to_grayscale(paddle.ones([2, 2, 2])), "to_grayscale: needs 1 or 3 channels"),
        (lambda: T.affine(PIXELS, 0, (0, 0), 0, 0), "affine: scale"),
        (lambda: T.rotate(PIXELS, 0, center=3), "rotate: center"),
        (lambda: T.perspective(PIXELS, CORNERS[:3], CORNERS), "perspective: needs two lists"),
        (lambda: T.RandomCrop(7)(PIXELS), "RandomCrop: cannot crop 7 by 7 from 6 by 8"),
        (lambda: T.RandomHorizontalFlip(2), "RandomHorizontalFlip: prob"),
        (lambda: T.ColorJitter(hue=0.6), "HueTransform: value"),
        (lambda: T.RandomResizedCrop(2, (1, 0.5)), "RandomResizedCrop: scale"),
        (lambda: T.RandomErasing(1, value=(1, 2))(PIXELS), "RandomErasing: value"),
        (lambda: T.Pad(1, keys=["label"]), "Pad: keys has 'label'"),
        (lambda: T.Pad(1, keys=["mask"])(PIXELS), "Pad: does not define"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        call()
