"""A Llama-shaped decoder with a key-value cache, as a Paddle user would write it."""

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.nn.initializer import Constant
from paddle.nn.quant import weight_only_linear, weight_quantize

from .language_model import (
    EPSILON,
    HEAD_SIZE,
    HEADS,
    HIDDEN,
    KEY_HEADS,
    NARROW,
    VOCABULARY,
    WIDTH,
    Decode,
    angles,
    weight,
)


class RMSNorm(nn.Layer):
    def __init__(self):
        super().__init__()
        self.weight = self.create_parameter([WIDTH], paddle.ParamAttr(), paddle.get_default_dtype())

    def forward(self, x):
        exact = x.astype("float32")
        return self.weight * (exact / paddle.sqrt(exact.square().mean(-1, True) + EPSILON)).astype(x.dtype)


def _turned(x, cos, sin):
    first, second = x.chunk(2, -1)
    return paddle.concat([first * cos - second * sin, second * cos + first * sin], -1)


class Attention(nn.Layer):
    def __init__(self):
        super().__init__()
        self.query, self.out = (nn.Linear(WIDTH, WIDTH, bias_attr=False) for _ in range(2))
        self.key, self.value = (nn.Linear(WIDTH, KEY_HEADS * HEAD_SIZE, bias_attr=False) for _ in range(2))

    def forward(self, x, turn, cache):
        shape = [*x.shape[:2], -1, HEAD_SIZE]
        q, k = _turned(self.query(x).reshape(shape), *turn), _turned(self.key(x).reshape(shape), *turn)
        v = self.value(x).reshape(shape)
        if self in cache:
            k, v = (paddle.concat(parts, 1) for parts in zip(cache[self], (k, v)))
        cache[self] = k, v
        k, v = (part.repeat_interleave(HEADS // KEY_HEADS, 2) for part in (k, v))
        return self.out(F.scaled_dot_product_attention(q, k, v, is_causal=x.shape[1] > 1).flatten(2))


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.before_attention, self.attention, self.before_gate = RMSNorm(), Attention(), RMSNorm()
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias_attr=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias_attr=False)

    def forward(self, x, turn, cache):
        x = x + self.attention(self.before_attention(x), turn, cache)
        y = self.before_gate(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class NarrowLinear(nn.Layer):
    def __init__(self, matrix, dtype):
        super().__init__()
        self.bits, self.group = dtype, NARROW[dtype][1]
        made = weight_quantize(paddle.to_tensor(matrix), f"weight_only_{dtype}", group_size=self.group)
        self.codes, self.scale = (
            self.create_parameter(x.shape, paddle.ParamAttr(trainable=False), x.dtype, False, Constant(0))
            for x in made
        )
        self.codes.set_value(made[0])
        self.scale.set_value(made[1])

    def forward(self, x):
        return weight_only_linear(x, self.codes, None, self.scale, self.bits, group_size=self.group)


class Decoder(nn.Layer):
    def __init__(self, layers, positions):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks, self.norm = nn.LayerList([Block() for _ in range(layers)]), RMSNorm()
        turns = paddle.to_tensor(angles(positions)).unsqueeze(1)
        self.turns = [x.astype(paddle.get_default_dtype()) for x in (turns.cos(), turns.sin())]
        self.head = None  # unless it is narrow, it is the embedding

    def forward(self, ids, cache, scored=-1):
        """The logits after those of the new tokens that `scored` picks."""
        start = cache.get(self, 0)
        cache[self] = end = start + ids.shape[1]
        x, turn = self.embedding(ids), [table[start:end] for table in self.turns]
        for block in self.blocks:
            x = block(x, turn, cache)
        x = self.norm(x[:, scored])
        return self.head(x) if self.head else paddle.matmul(x, self.embedding.weight, transpose_y=True)


def build(dtype: str, layers: int, positions: int, weights=weight, device: str = "cpu") -> Decoder:
    """`weights` gives each parameter, from its name and shape."""
    paddle.set_device(device)
    paddle.set_default_dtype("float32" if dtype in NARROW else dtype)
    model, owners = Decoder(layers, positions), {}
    model.eval()
    if dtype in NARROW:
        owners = dict(model.named_sublayers())
        model.head = NarrowLinear(weights("embedding.weight", [VOCABULARY, WIDTH]).T, dtype)
    for name, parameter in list(model.named_parameters()):
        if name.startswith("head"):
            continue
        values, path = weights(name, parameter.shape), name.removesuffix(".weight")
        if isinstance(owners.get(path), nn.Linear):
            owner, _, role = path.rpartition(".")
            setattr(owners[owner], role, NarrowLinear(values, dtype))
        else:
            parameter.set_value(paddle.to_tensor(values).astype(parameter.dtype))
    paddle.device.synchronize()
    return model


def prepare(dtype: str, layers: int, positions: int) -> Decode:
    """Build the model and return its step."""
    model = build(dtype, layers, positions)

    @paddle.no_grad()
    def decode(ids, cache):
        return model(paddle.to_tensor(ids), cache).astype("float32").numpy()

    return decode
