"""The models as a Paddle user would write them. Oarlock and Paddle both run this file."""

import paddle
import paddle.nn.functional as F
from paddle import nn

from .workloads import CONVNEXT_STAGES, MOBILENET_STAGES


def mlp():
    return nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))


def conv_norm(inputs, outputs, size, stride=1, groups=1):
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, size, stride, size // 2, groups=groups, bias_attr=False),
        nn.BatchNorm2D(outputs),
    )


def classifier(inputs):
    return nn.Sequential(nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(inputs, 1000))


class BasicBlock(nn.Layer):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.first = conv_norm(inputs, outputs, 3, stride)
        self.second = conv_norm(outputs, outputs, 3)
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else None
        self.relu = nn.ReLU()

    def forward(self, x):
        y = self.second(self.relu(self.first(x)))
        return self.relu(y + (x if self.shortcut is None else self.shortcut(x)))


def resnet18():
    layers = [conv_norm(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2D(3, 2, 1)]
    for inputs, outputs, stride in (64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2):
        layers += [BasicBlock(inputs, outputs, stride), BasicBlock(outputs, outputs, 1)]
    return nn.Sequential(*layers, classifier(512))


class InvertedResidual(nn.Layer):
    def __init__(self, inputs, outputs, stride, expansion):
        super().__init__()
        hidden = inputs * expansion
        layers = [conv_norm(inputs, hidden, 1), nn.ReLU6()] if expansion > 1 else []
        layers += [conv_norm(hidden, hidden, 3, stride, hidden), nn.ReLU6(), conv_norm(hidden, outputs, 1)]
        self.body = nn.Sequential(*layers)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, x):
        return x + self.body(x) if self.residual else self.body(x)


def mobilenetv2():
    layers = [conv_norm(3, 32, 3, 2), nn.ReLU6()]
    inputs = 32
    for expansion, outputs, blocks, stride in MOBILENET_STAGES:
        for block in range(blocks):
            layers.append(InvertedResidual(inputs, outputs, stride if block == 0 else 1, expansion))
            inputs = outputs
    return nn.Sequential(*layers, conv_norm(inputs, 1280, 1), nn.ReLU6(), classifier(1280))


class Transformer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.0), 4)
        self.head = nn.Linear(256, 10)

    def forward(self, x):
        return self.head(paddle.mean(self.encoder(x), axis=1))


class Recurrent(nn.Layer):
    def __init__(self, cells, width, classes):
        super().__init__()
        self.cells = cells
        self.head = nn.Linear(width, classes)

    def forward(self, x):
        return self.head(paddle.mean(self.cells(x)[0], axis=1))


def double_conv(inputs, outputs):
    return nn.Sequential(conv_norm(inputs, outputs, 3), nn.ReLU(), conv_norm(outputs, outputs, 3), nn.ReLU())


class UNet(nn.Layer):
    def __init__(self):
        super().__init__()
        self.down = nn.LayerList([double_conv(3, 22), double_conv(22, 45), double_conv(45, 91)])
        self.up = nn.LayerList([double_conv(91 + 45, 45), double_conv(45 + 22, 22)])
        self.head = nn.Conv2D(22, 7, 1)

    def forward(self, x):
        skips = []
        for block in self.down:
            skips.append(x := block(F.max_pool2d(x, 2) if skips else x))
        for block, skip in zip(self.up, skips[-2::-1]):
            x = block(paddle.concat([F.interpolate(x, scale_factor=2, mode="bilinear"), skip], axis=1))
        return self.head(x)


class ConvNextBlock(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.spread = nn.Conv2D(width, width, 7, padding=3, groups=width)
        self.mix = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        return x + self.mix(self.spread(x).transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2])


def convnext():
    layers = []
    for inputs, width, stride, blocks in CONVNEXT_STAGES:
        layers += [nn.Conv2D(inputs, width, stride, stride), *(ConvNextBlock(width) for _ in range(blocks))]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(width, 100))


class DecoderBlock(nn.Layer):
    def __init__(self, width=312, hidden=836):
        super().__init__()
        self.before_attention, self.before_gate = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.gate, self.up = nn.Linear(width, hidden), nn.Linear(width, hidden)
        self.down = nn.Linear(hidden, width)

    def forward(self, x):
        q, k, v = self.qkv(self.before_attention(x)).reshape([0, 0, 3, 6, -1]).unbind(2)
        x = x + self.out(F.scaled_dot_product_attention(q, k, v, is_causal=True).flatten(2))
        y = self.before_gate(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class Decoder(nn.Layer):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(*(DecoderBlock() for _ in range(3)), nn.LayerNorm(312))
        self.head = nn.Linear(312, 1003)

    def forward(self, x):
        return self.head(paddle.mean(self.blocks(x), axis=1))


MODELS = {
    "mlp": mlp,
    "resnet18": resnet18,
    "mobilenetv2": mobilenetv2,
    "transformer": Transformer,
    "lstm": lambda: Recurrent(nn.LSTM(128, 256, 2), 256, 10),
    "unet": UNet,
    "convnext": convnext,
    "decoder": Decoder,
    "gru": lambda: Recurrent(nn.GRU(83, 150, 2, "bidirect"), 300, 29),
}
