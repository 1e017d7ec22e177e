"""Networks of the `paddleseg` package, in training mode.

They run in float64: in float32, rounding flips a few ReLUs, and that alone moves the gradients by about 1%.
"""

import math

from kit import array, compare, np, paddle
from paddleseg import models

paddle.set_default_dtype("float64")
paddle.rand = lambda shape, dtype=None: paddle.to_tensor(
    array(*map(int, shape), low=0, high=1, dtype="float64")
)


def joined(tensors):
    return np.concatenate([tensor.numpy().ravel() for tensor in tensors] or [[]])


def trained_once(model):
    """The outputs, the gradients in eight runs of parameters, and the running statistics."""
    weights = [weight for weight in model.to(dtype="float64").parameters() if not weight.stop_gradient]
    for weight in weights:
        reach = 1 / math.sqrt(math.prod(weight.shape[1:]) or 1)
        weight.set_value(array(*weight.shape, low=-reach, high=reach, dtype="float64"))
    for layer in model.sublayers():
        layer.training = "Drop" not in type(layer).__name__
    outputs = paddle.utils.flatten(model(paddle.to_tensor(array(3, 3, 64, 64, dtype="float64"))))
    sum((y * paddle.to_tensor(array(*y.shape, dtype="float64"))).sum() for y in outputs).backward()
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    runs = [joined(gradients[n * len(gradients) // 8 : (n + 1) * len(gradients) // 8]) for n in range(8)]
    return outputs, runs, joined(x for key, x in model.state_dict().items() if key.endswith("_variance"))


def resnet():
    return models.backbones.ResNet18_vd()


compare(
    """
    trained_once(models.UNet(3))
    trained_once(models.SegNet(3))
    trained_once(models.ENet(3))
    trained_once(models.FastSCNN(3))
    trained_once(models.BiSeNetV2(3))
    trained_once(models.DeepLabV3P(3, resnet()))
    trained_once(models.DANet(3, resnet(), [2, 3]))
    trained_once(models.PointRend(3, resnet(), [0, 1, 2, 3], [64, 128, 256, 512], point_num_points=64))
    trained_once(models.SegFormer(3, models.backbones.MixVisionTransformer_B0(), 64))
    trained_once(models.SegNeXt(models.backbones.MSCAN_T(), {"ham_channels": 64, "channels": 64}, 3))
    """,
    tolerance=1e-5,
)
