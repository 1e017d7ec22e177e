"""The best tags for a sequence, under a conditional random field."""

from __future__ import annotations

from oarlock.paddle._core.arguments import Name, shape_of
from oarlock.paddle._core.call import as_constant
from oarlock.paddle._core.missing import attribute_reader
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor._pieces import concat
from oarlock.paddle.tensor.creation import arange, zeros_like
from oarlock.runtime.tensor.placement import follows_inputs

__all__ = ["ViterbiDecoder", "viterbi_decode"]


@follows_inputs
def viterbi_decode(
    potentials: Tensor, transition_params: Tensor, lengths: Tensor, include_bos_eos_tag: bool = True,
    name: Name = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """Each sequence's highest score, and the tags that reach it, padded with 0 to the longest length.

    `potentials` is `[batch, steps, tags]`, and `transition_params[a, b]` is the score of `b` after `a`.
    With `include_bos_eos_tag`, its last row scores the first tag, and the row before that the last tag.
    """
    shape_of("viterbi_decode", potentials, 3)
    scores, moves, ends = as_constant(potentials), as_constant(transition_params), lengths.unsqueeze(1)
    best = scores[:, 0] + moves[-1] if include_bos_eos_tag else scores[:, 0]
    origins = []
    for step in range(1, int(lengths.max())):
        ways = best.unsqueeze(2) + moves
        origins.append(ways.argmax(1))
        best = (ends > step).where(ways.max(1) + scores[:, step], best)
    best = best + moves[-2] if include_bos_eos_tag else best
    tags = [best.argmax(1, keepdim=True)]
    for step, origin in reversed(list(enumerate(origins, 1))):
        tags.append((ends > step).where(origin.take_along_axis(tags[-1], 1), tags[-1]))
    paths = concat(tags[::-1], 1)
    return best.max(1), (arange(len(tags)) < ends).where(paths, zeros_like(paths))


class ViterbiDecoder(Layer):
    """`viterbi_decode` with these transitions."""

    def __init__(self, transitions: Tensor, include_bos_eos_tag: bool = True, name: Name = None) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = transitions, include_bos_eos_tag, name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)


__getattr__ = attribute_reader(__name__)
