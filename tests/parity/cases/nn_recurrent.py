"""Recurrent layers, their losses, and decoding."""

import contextlib

from kit import compare, fixed, given, nn, paddle

with contextlib.suppress(ValueError):  # Paddle has no such device; here it saves compiling each network
    paddle.set_device("reference")


def lengths(*numbers, dtype="int64"):
    return given(numbers, dtype, grad=False)


class Scaled(nn.RNNCellBase):
    """A cell with nested inputs, outputs and states, and a keyword."""

    state_shape = ((2,), (1,))

    def forward(self, inputs, states, by=1.0):
        total = inputs["a"] * by + states[0]
        return [total, inputs["b"]], (total, states[1] + 1)


class Counting(nn.decode.Decoder):
    def initialize(self, inits):
        return inits, inits, paddle.to_tensor([False, False])

    def step(self, time, inputs, states):
        return states * 10 + time.astype("float32"), states + 1, inputs, states[:, 0] == 2


def beams(cell):
    return nn.BeamSearchDecoder(fixed(cell), 0, 1, 2, fixed(nn.Embedding(4, 2)), fixed(nn.Linear(2, 4), 2))


LABELS = lengths([1, 2, 2], [3, 1, 9], [1, 1, 1], dtype="int32")
SPOKEN = lengths([1, 2], [2, 0], dtype="int32"), lengths(3, 2, dtype="int32"), lengths(2, 1, dtype="int32")

compare("""
    fixed(nn.SimpleRNNCell(3, 2, "relu"))(x(2, 3), x(2, 2))
    fixed(nn.GRUCell(3, 2, bias_ih_attr=False))(x(2, 3))
    fixed(nn.LSTMCell(3, 2))(x(2, 3), [x(2, 2), x(2, 2)])
    nn.GRUCell(3, 2, False, False, False, False)(x(2, 3), x(1, 2))
    nn.GRUCell(3, 2).get_initial_states(x(4, 3), [-1, 5], init_value=2, batch_dim_idx=1)
    fixed(nn.LSTM(3, 2, 2, "bidirect"))(x(2, 3, 3), None, lengths(3, 1))
    fixed(nn.LSTM(3, 2, time_major=True))(x(3, 2, 3), (x(1, 2, 2), x(1, 2, 2)))
    fixed(nn.LSTM(3, 2, 2, proj_size=1))(x(2, 3, 3), None, lengths(3, 1))
    fixed(nn.GRU(3, 2, direction="bidirectional"))(x(2, 3, 3), x(2, 2, 2))
    # Paddle's gradients for a backward GRU with lengths are wrong.
    paddle.no_grad()(fixed(nn.GRU(3, 2, direction="bidirect")).forward)(x(2, 3, 3), x(2, 2, 2), lengths(3, 2))
    fixed(nn.SimpleRNN(3, 2, 2, activation="relu"))(x(2, 1, 3))
    fixed(nn.SimpleRNN(3, 2, direction="bidirect"))(x(2, 18, 3), None, lengths(18, 7))
    fixed(nn.SimpleRNN(3, 2))(x(1, 16, 3))
    fixed(nn.RNN(nn.GRUCell(3, 2), True, True))(x(3, 2, 3), None, lengths(1, 3))
    fixed(nn.BiRNN(nn.LSTMCell(3, 2), nn.LSTMCell(3, 2)))(x(2, 3, 3))
    nn.RNN(Scaled())({"a": x(2, 3, 2), "b": x(2, 3)}, by=2.0)
    list(nn.LSTM(3, 2, 2, "bidirect").state_dict())
    list(nn.GRU(3, 2, 2, bias_hh_attr=False).state_dict())
    [raises(lambda: nn.LSTM(3, 2, direction="backward")), raises(lambda: nn.LSTMCell(3, 2, proj_size=2))]

    F.ctc_loss(x(5, 3, 4), LABELS, lengths(5, 3, 4), lengths(3, 2, 3))
    F.ctc_loss(x(5, 3, 4), LABELS, lengths(5, 3, 5), lengths(3, 0, 3), reduction="none", norm_by_times=True)
    nn.CTCLoss(4, "sum", True)(x(5, 3, 5, dtype="float64"), LABELS, lengths(4, 2, 1), lengths(3, 2, 1))
    F.rnnt_loss(x(2, 3, 3, 4), *SPOKEN)
    nn.RNNTLoss(3, 0.5, "none")(F.log_softmax(x(2, 3, 3, 4)), *SPOKEN)

    F.sequence_mask(lengths([1, 3], [0, 2]))
    F.sequence_mask(lengths(1.5, 3, dtype="float32"), paddle.to_tensor(4), "float32")
    F.sequence_mask(lengths(1, 3, dtype="int32"), 2, "bool")
    F.gather_tree(ints(4, 2, 3, high=9, dtype="int32"), ints(4, 2, 3, high=3, dtype="int32"))
    nn.BeamSearchDecoder.tile_beam_merge_with_batch(x(2, 3), 2)
    paddle.no_grad()(nn.dynamic_decode)(beams(nn.GRUCell(2, 2)), x(2, 2), 3, return_length=True)
    paddle.no_grad()(nn.dynamic_decode)(beams(nn.LSTMCell(2, 2)), (x(2, 2), x(2, 2)), 2, True)
    nn.dynamic_decode(Counting(), given([[0], [2]]), return_length=True)
    nn.dynamic_decode(Counting(), given([[0], [2]], grad=False), impute_finished=True)
""")
