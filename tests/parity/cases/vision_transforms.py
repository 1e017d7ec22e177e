"""Nothing here needs OpenCV on Oarlock. `tests/vision/test_transforms.py` has what does."""

import random

from kit import array, compare, np, x
from paddle.vision import transforms as T
from PIL import Image

# With whole numbers a pixel's centre falls on the edge, and the processor's rounding decides its side.
STARTS, ENDS = [[0, 0], [9, 0], [9, 6], [0, 6]], [[1.25, 2], [7, 1.125], [8, 6], [2, 5.25]]


def pixels(*channels):
    return array(7, 10, *channels, low=0, high=255.9, dtype="uint8")


def picture(mode="RGB"):
    return Image.fromarray(pixels(3)).convert(mode)


def planes(*leading, grad=False):
    return x(*leading or [3], 7, 10, low=0, high=1, grad=grad)


def each(function, *images):
    """Its results on the images, or else on one of each kind."""
    return [function(image) for image in images or (picture(), pixels(3), planes())]


def resampled(function):
    return each(function, picture(), planes())


def seeded(transform, *images):
    """Several results, and the state in which they leave the generators."""
    random.seed(0)
    np.random.seed(0)
    return [each(transform, *images) for _ in range(3)], random.random(), np.random.rand()


class Shifted(T.BaseTransform):
    def _get_params(self, inputs):
        return len(inputs)

    def _apply_image(self, img):
        return img + self.params

    def _apply_boxes(self, boxes):
        return boxes - self.params


compare("""
    each(T.ToTensor()), each(T.ToTensor("HWC")), T.to_tensor(pixels()), T.to_tensor(array(2, 3, 1))
    [T.to_tensor(picture(mode)) for mode in ("1", "L", "I", "F", "RGBA")], T.to_tensor(ints(2, 3).numpy())
    each(T.Transpose()), T.Transpose()(pixels()), T.Transpose((1, 0, 2))(pixels(3))
    each(T.Normalize([1., 2, 3], [4., 5, 6], "HWC", to_rgb=True), picture(), pixels(3), x(2, 2, 3))
    each(T.Normalize(0.5, 2.), picture("L"), array(1, 2, 2), array(3, 2, 2, dtype="float64"), planes(2, 3))
    T.normalize(array(3, 2, 4), [1, 2, 3], [1, 2, 3], to_rgb=True), T.normalize(pixels(), [9], [3])
    resampled(T.Resize(4)), resampled(T.Resize((9, 5), "nearest")), T.resize(picture().rotate(90, 0, 1), 5)
    [T.resize(picture(), (5, 13), way) for way in ("bicubic", "box", "lanczos", "hamming")]
    T.resize(planes(), (3, 4), "area"), T.resize(planes(), (9, 4), "bicubic"), T.resize(planes(grad=True), 9)
    each(T.Pad(2)), each(T.Pad((1, 2), 9)), each(T.Pad((1, 2, 3, 0), (7, 8, 9)), picture(), pixels(3))
    each(T.Pad((1, 2, 3, 4), padding_mode="edge")), each(T.Pad(3, padding_mode="reflect"))
    each(T.Pad((1, 2), padding_mode="symmetric"), picture(), picture("L"), pixels(), pixels(1))
    each(T.Pad(1, 300.0), pixels(), pixels(1), array(2, 2, 3))
    each(lambda image: T.crop(image, 5, 2, 4, 3)), each(T.CenterCrop(4)), each(T.CenterCrop((2, 5)))
    each(T.hflip), each(T.vflip), T.hflip(pixels()), T.hflip(planes(2, 3))
    each(lambda image: (T.erase(image, 1, 2, 3, 4, 7), image)), T.erase(pixels(3), 0, 0, 2, 2, [1, 2, 3])
    [each(lambda image: T.adjust_brightness(image, factor)) for factor in (0.6, 1.7)]
    [each(lambda image: T.adjust_contrast(image, factor)) for factor in (0.6, 1.7)]
    T.adjust_brightness(array(2, 2, low=0, high=255), 1.2), T.adjust_contrast(planes(2, 3), 0.5)
    [resampled(lambda image: T.functional.adjust_saturation(image, factor)) for factor in (0, 1.7)]
    [resampled(lambda image: T.adjust_hue(image, turn)) for turn in (-0.2, 0.37)]
    each(lambda image: T.adjust_hue(image, 0.1), picture("L"), planes(1), paddle.ones([3, 2, 2]))
    resampled(T.Grayscale()), resampled(T.Grayscale(3))
    resampled(lambda image: T.affine(image, 21, (1, 2), 1.2, (5, 8)))
    resampled(lambda image: T.affine(image, -50, (1, 0), 0.8, [5], "bilinear"))
    T.affine(picture(), 9, (0, 0), 1, 5, center=(3, 4)), T.affine(planes(2, 3), 9, (0, 1), 1, 0, fill=3)
    resampled(lambda image: T.rotate(image, 20)), resampled(lambda image: T.rotate(image, 71, expand=True))
    resampled(lambda image: T.rotate(image, -33, "bilinear", True, (1, 2), (4, 5, 6)))
    T.rotate(planes(grad=True), 10, "bilinear", fill=None), T.rotate(picture("RGBA"), 30, "bicubic", fill=9)
    resampled(lambda image: T.perspective(image, STARTS, ENDS, "bilinear"))
    seeded(T.Compose([T.RandomHorizontalFlip(), T.RandomVerticalFlip(0.7), T.RandomCrop(5, 2)]))
    seeded(T.RandomCrop((11, 12), 1, True, padding_mode="edge")), seeded(T.RandomCrop((7, 10)))
    seeded(T.RandomResizedCrop((4, 5)), picture()), seeded(T.RandomResizedCrop(4, (2, 3), (2, 3)), picture())
    seeded(T.RandomResizedCrop(4, (2, 3), (0.2, 0.5), "nearest"), picture())
    seeded(T.BrightnessTransform(1.4)), seeded(T.ContrastTransform(0.4)), seeded(T.BrightnessTransform(0))
    seeded(T.SaturationTransform(0.4), picture()), seeded(T.HueTransform(0.4), picture())
    seeded(T.ColorJitter(0.1, 0.2, 0.3, 0.4), picture()), seeded(T.ColorJitter(0, 0.5))
    seeded(T.RandomRotation(20, "bilinear", True, fill=5), picture())
    seeded(T.RandomAffine(20, (0.2, 0.3), (0.8, 1.2), (1, 2, 3, 4)), picture())
    seeded(T.RandomAffine((10, 20), shear=4), picture())
    seeded(T.RandomPerspective(0.8, 0.5, "bilinear"), picture())
    seeded(T.RandomErasing(0.8)), seeded(T.RandomErasing(1, (0.5, 0.9), value=(1, 2, 3)))
    seeded(T.RandomErasing(1, value="random"), picture(), pixels(3))
    Shifted(("image", "boxes"))((array(2), array(2), "label")), Shifted()((array(2),))
    T.CenterCrop(2, keys=("image", "image"))((pixels(3), picture()))
""")
