"""Layers of every module of `paddle.nn`, and inputs for each. The kept pickle holds just these."""

import math

import numpy as np

from oarlock import paddle

nn = paddle.nn


def wave(*shape):
    return paddle.to_tensor(np.sin(np.arange(math.prod(shape), dtype="float32")).reshape(shape))


def whole(values, dtype="int64"):
    return paddle.to_tensor(values, dtype)


def cases():
    """Each layer, with its inputs."""
    rows, steps, images, volumes = wave(2, 4), wave(2, 3, 4), wave(2, 4, 4, 4), wave(1, 2, 4, 4, 4)
    labels, texts = whole([0, 3]), whole([[1], [2]], "int32")
    return [
        (nn.Linear(4, 2), rows),
        (nn.Bilinear(4, 4, 1), rows, rows),
        (nn.Embedding(4, 2, padding_idx=0), labels),
        (nn.Sequential(nn.Flatten(), nn.Dropout(), nn.GELU(), nn.PReLU(), nn.Softmax()), steps),
        (nn.utils.weight_norm(nn.Conv1D(3, 2, 2)), steps),
        (nn.Conv2D(4, 2, 3, padding=1, groups=2), images),
        (nn.Conv2DTranspose(4, 1, 2, stride=2), images),
        (nn.BatchNorm2D(4), images),
        (nn.SyncBatchNorm(4), images),
        (nn.GroupNorm(2, 4), images),
        (nn.InstanceNorm2D(4), images),
        (nn.LayerNorm(4), steps),
        (nn.SpectralNorm([2, 4]), rows),
        (nn.MaxPool2D(2), images),
        (nn.AvgPool1D(2), steps),
        (nn.AdaptiveAvgPool1D(3), steps),
        (nn.AdaptiveAvgPool2D(1), images),
        (nn.AdaptiveAvgPool3D(1), volumes),
        (nn.AdaptiveMaxPool1D(3), steps),
        (nn.AdaptiveMaxPool2D(2), images),
        (nn.AdaptiveMaxPool3D(2), volumes),
        (nn.FractionalMaxPool2D(2, random_u=0.3), images),
        (nn.FractionalMaxPool3D(2, random_u=0.3), volumes),
        (nn.Pad1D([1, 0], "reflect"), steps),
        (nn.Pad2D(1, value=2.0), images),
        (nn.Pad3D([1, 0, 0, 0, 0, 0], "replicate"), volumes),
        (nn.Upsample([3, 5], mode="bicubic"), images),
        (nn.UpsamplingNearest2D([2, 2]), images),
        (nn.UpsamplingBilinear2D([3, 3]), images),
        (nn.PixelShuffle(2), images),
        (nn.PairwiseDistance(), rows, -rows),
        (nn.SimpleRNNCell(4, 2), rows),
        (nn.LSTMCell(4, 2), rows),
        (nn.GRUCell(4, 2), rows),
        (nn.LSTM(4, 2, direction="bidirect"), steps),
        (nn.RNN(nn.GRUCell(4, 2)), steps),
        (nn.MultiHeadAttention(4, 2), steps),
        (nn.Transformer(4, 2, 1, 1, 4), steps, steps),
        (nn.CrossEntropyLoss(label_smoothing=0.1), rows, labels),
        (nn.HSigmoidLoss(4, 4), rows, labels),
        (nn.AdaptiveLogSoftmaxWithLoss(4, 4, [2], div_value=2.0), rows, labels),
        (nn.CTCLoss(), wave(3, 2, 4), texts, whole([3, 3]), whole([1, 1])),
        (nn.RNNTLoss(), wave(2, 3, 2, 4), texts, whole([3, 3], "int32"), whole([1, 1], "int32")),
    ]


def made():
    layers = nn.LayerDict({type(layer).__name__: layer for layer, *_ in cases()})
    layers["others"] = nn.LayerList([nn.ParameterList([paddle.create_parameter([2], "float32")])])
    layers["BatchNorm2D"](wave(2, 4, 2, 2))  # so that its statistics are not the first ones
    layers.eval()
    return layers


def results(layers):
    found = {}
    for example, *inputs in cases():
        result = layers[name := type(example).__name__](*inputs)
        found[name] = (result[0] if isinstance(result, tuple | list) else result).numpy()
    return found
