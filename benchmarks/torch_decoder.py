"""The decoder of `paddle_decoder.py` in eager PyTorch, whose attention shares key heads without a copy."""

import torch
import torch.nn.functional as F
from torch import nn

from .language_model import (
    EPSILON,
    HEAD_SIZE,
    HIDDEN,
    KEY_HEADS,
    NARROW,
    VOCABULARY,
    WIDTH,
    Decode,
    angles,
    rounded,
    weight,
)
from .processes import cores


def _turned(x, cos, sin):
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.query, self.out = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(WIDTH, KEY_HEADS * HEAD_SIZE, bias=False) for _ in range(2))

    def forward(self, x, turn, cache):
        q, k, v = (
            f(x).unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2) for f in (self.query, self.key, self.value)
        )
        q, k = _turned(q, *turn), _turned(k, *turn)
        if self in cache:
            k, v = (torch.cat(parts, 2) for parts in zip(cache[self], (k, v)))
        cache[self] = k, v
        heads = F.scaled_dot_product_attention(q, k, v, is_causal=x.shape[1] > 1, enable_gqa=True)
        return self.out(heads.transpose(1, 2).flatten(2))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.before_attention, self.before_gate = (nn.RMSNorm(WIDTH, EPSILON) for _ in range(2))
        self.attention = Attention()
        self.gate, self.up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x, turn, cache):
        x = x + self.attention(self.before_attention(x), turn, cache)
        y = self.before_gate(x)
        return x + self.down(F.silu(self.gate(y)) * self.up(y))


class Decoder(nn.Module):
    def __init__(self, layers, positions):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, WIDTH)
        self.blocks, self.norm = nn.ModuleList(Block() for _ in range(layers)), nn.RMSNorm(WIDTH, EPSILON)
        self.head = self.embedding.weight.data
        turns = torch.from_numpy(angles(positions))
        self.turns = [x.to(torch.get_default_dtype()) for x in (turns.cos(), turns.sin())]

    def forward(self, ids, cache, scored=-1):
        start = cache.get(self, 0)
        cache[self] = end = start + ids.shape[1]
        x, turn = self.embedding(ids), [table[start:end] for table in self.turns]
        for block in self.blocks:
            x = block(x, turn, cache)
        return F.linear(self.norm(x[:, scored]), self.head)


def build(dtype: str, layers: int, positions: int) -> Decoder:
    """Narrow weights are widened beforehand."""
    torch.set_default_dtype(getattr(torch, "float32" if dtype in NARROW else dtype))
    model = Decoder(layers, positions).eval()
    for name, value in model.state_dict().items():
        as_in_paddle = value if name.startswith("embedding") else value.t()
        values = weight(name, as_in_paddle.shape)
        if dtype in NARROW and name.startswith("embedding"):
            model.head = torch.from_numpy(rounded(values.T, dtype).T).float()
        elif dtype in NARROW and values.ndim == 2:
            values = rounded(values, dtype)
        as_in_paddle.copy_(torch.from_numpy(values))
    return model


def prepare(dtype: str, layers: int, positions: int) -> Decode:
    """Build the model and return its step."""
    torch.set_num_threads(cores())
    model = build(dtype, layers, positions)

    @torch.inference_mode()
    def decode(ids, cache):
        return model(torch.from_numpy(ids), cache).float().numpy()

    return decode
