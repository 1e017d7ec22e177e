"""Recurrent networks over whole sequences."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from oarlock.graph import sizes
from oarlock.paddle._core.arguments import Name, choice, shape_of
from oarlock.paddle._core.call import expanded
from oarlock.paddle._core.nests import leaves
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._recurrence import joined, network, scan, steps_inside, swap_time
from oarlock.paddle.nn.layer._rnn_cells import GRUCell, LSTMCell, RNNCellBase, SimpleRNNCell, StandardCell
from oarlock.paddle.nn.layer.container import LayerList
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor._pieces import concat

__all__ = ["GRU", "LSTM", "RNN", "BiRNN", "GRUCell", "LSTMCell", "RNNCellBase", "SimpleRNN", "SimpleRNNCell"]


def rnn(
    cell: Layer, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None,
    time_major: bool = False, is_reverse: bool = False, **kwargs: Any,
) -> tuple[Any, Any]:  # fmt: skip
    """The cell's outputs at every step, and its last states. Past a sequence's end, its states stay."""
    inputs = inputs if time_major else swap_time(inputs)
    if initial_states is None:
        initial_states = cell.get_initial_states(batch_ref=inputs, batch_dim_idx=1)
    inside = steps_inside("RNN", leaves(inputs)[0], sequence_length)
    outputs, last = scan(functools.partial(cell, **kwargs), inputs, initial_states, inside, is_reverse)
    return outputs if time_major else swap_time(outputs), last


class RNN(Layer):
    """Runs any cell along `[batch, steps, ...]` inputs, or with `time_major` `[steps, batch, ...]`.

    Each step is `output, states = cell(x, states)`. A call returns the outputs, stacked like the inputs, and
    the last states. `is_reverse` starts from the last step, and leaves each output at its input's position.
    Past a row's `sequence_length`, its states stay as they are.
    """

    def __init__(self, cell: Layer, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        return rnn(
            self.cell, inputs, initial_states, sequence_length, self.time_major, self.is_reverse, **kwargs
        )


class BiRNN(Layer):
    """Runs one cell forwards and one backwards, and joins their outputs. States are pairs."""

    def __init__(self, cell_fw: Layer, cell_bw: Layer, time_major: bool = False) -> None:
        super().__init__()
        if getattr(cell_fw, "input_size", None) != getattr(cell_bw, "input_size", None):
            raise ValueError("BiRNN: the two cells have different input sizes")
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self, inputs: Any, initial_states: Any = None, sequence_length: Tensor | None = None, **kwargs: Any
    ) -> tuple[Any, Any]:
        first = (None, None) if initial_states is None else initial_states
        if not isinstance(first, list | tuple) or len(first) != 2:
            raise ValueError("BiRNN: initial_states must be a pair, with the states of each cell")
        outputs, last = zip(*(
            rnn(cell, inputs, states, sequence_length, self.time_major, reverse, **kwargs)
            for cell, states, reverse in zip((self.cell_fw, self.cell_bw), first, (False, True))
        ))  # fmt: skip
        return joined(lambda pair: concat(pair, -1), outputs), last


class RNNBase(LayerList):
    """Layers of standard cells. Each weight has two keys: its cell's, and one such as `weight_ih_l0`."""

    def __init__(
        self, make_cell: Callable[..., StandardCell], input_size: int, hidden_size: int, num_layers: int,
        direction: str, time_major: bool, dropout: float, *attrs: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        name = type(self).__name__
        choice(name, "direction", direction, ("forward", "bidirect", "bidirectional"))
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: cannot have {num_layers} layers with dropout {dropout}")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.num_directions, self.time_major, self.dropout = 1 + (direction != "forward"), time_major, dropout
        for _ in range(num_layers):
            cells = [make_cell(input_size, hidden_size, *attrs) for _ in range(self.num_directions)]
            self.append(
                RNN(cells[0], False, time_major) if len(cells) == 1 else BiRNN(cells[0], cells[1], time_major)
            )
            input_size = len(cells) * (cells[0].proj_size or hidden_size)
        self.mode, self.proj_size = cells[0]._mode, cells[0].proj_size
        self.state_components = 1 + (self.mode == "LSTM")

        # Paddle deals these keys out in order, even when a projection or an omitted bias shifts them.
        biases = [key for key, attr in zip(("bias_ih", "bias_hh"), attrs[2:]) if attr is not False]
        suffixes = ("", "_reverse")[: self.num_directions]
        keys = itertools.product(range(num_layers), suffixes, ["weight_ih", "weight_hh", *biases])
        for (depth, suffix, key), parameter in zip(keys, self.parameters()):
            self.add_parameter(f"{key}_l{depth}{suffix}", parameter)

    def flatten_parameters(self) -> None:
        """Does nothing: no device here needs the weights side by side."""

    def _first_states(self, x: Tensor, given: Any) -> list[Tensor]:
        zeros = leaves(next(self[0].children()).get_initial_states(x, batch_dim_idx=1))
        shapes = [[self.num_layers * self.num_directions, *part._shape] for part in zeros]
        if given is None:
            return [expanded(part, tuple(shape)) for part, shape in zip(zeros, shapes)]
        found = [list(shape_of(type(self).__name__, part)) for part in leaves(given)]
        if len(found) != len(shapes) or not all(map(sizes.shapes_agree, found, shapes)):
            raise ValueError(f"{type(self).__name__}: initial_states must have shapes {shapes}, not {found}")
        return leaves(given)

    def forward(
        self, inputs: Tensor, initial_states: Any = None, sequence_length: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        """The last layer's outputs, and the last states as `[layers * directions, batch, width]`."""
        name = type(self).__name__
        if not sizes.maybe_equal(shape_of(name, inputs, 3)[2], self.input_size):
            raise ValueError(f"{name}: input_size is {self.input_size}, but got shape {inputs.shape}")
        x = inputs if self.time_major else swap_time(inputs)
        layers = [[cell._cell() for cell in layer.children()] for layer in self]
        first, rate = self._first_states(x, initial_states), self.dropout if self.training else 0
        y, last = network(name, layers, x, first, sequence_length, rate)
        return y if self.time_major else swap_time(y), tuple(last) if self.mode == "LSTM" else last[0]

    def extra_repr(self) -> str:
        defaults = {"num_layers": 1, "time_major": False, "dropout": 0}
        changed = (f", {key}={getattr(self, key)}" for key in defaults if getattr(self, key) != defaults[key])
        return f"{self.input_size}, {self.hidden_size}{''.join(changed)}"


class SimpleRNN(RNNBase):
    """Layers of Elman's network, run along sequences. Each step is that of `SimpleRNNCell`:

        h = activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)

    `layer(inputs, initial_states, sequence_length)` returns `(outputs, h)`.

    - `inputs`: `[batch, steps, input_size]`, or with `time_major` `[steps, batch, input_size]`.
    - `outputs`: the last layer's `h` at each step, `[batch, steps, directions * hidden_size]`, or time first
      like the inputs.
    - `h`: the last states, `[num_layers * directions, batch, hidden_size]`. `initial_states` has the same
      form, and defaults to zeros.

    `activation` is "tanh" or "relu". `LSTM` explains `direction`, `dropout` and `sequence_length`.
    """

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, direction: str = "forward",
        time_major: bool = False, dropout: float = 0.0, activation: str = "tanh", weight_ih_attr: Any = None,
        weight_hh_attr: Any = None, bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(
            lambda inputs, hidden, *attrs: SimpleRNNCell(inputs, hidden, activation, *attrs),
            input_size, hidden_size, num_layers, direction, time_major, dropout,
            weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr,
        )  # fmt: skip
        self.activation = activation


class LSTM(RNNBase):
    """Layers of long short-term memory, run along sequences. Each step is that of `LSTMCell`:

        i, f, g, o = split(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh, 4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    `layer(inputs, initial_states, sequence_length)` returns `(outputs, (h, c))`.

    - `inputs`: `[batch, steps, input_size]`, or with `time_major` `[steps, batch, input_size]`.
    - `outputs`: the last layer's `h` at each step, `[batch, steps, directions * hidden_size]`, or time first
      like the inputs.
    - `h` and `c`: the last states, `[num_layers * directions, batch, hidden_size]`. `initial_states` has the
      same form, and defaults to zeros.
    - `sequence_length`: `[batch]` integers. Past a row's length, its states stay and its outputs are zero.

    `direction="bidirect"` makes `directions` 2: each layer also runs backwards, and those outputs come
    second. `dropout` applies between layers, in training. With `proj_size`, `h` is projected to that width.

    >>> lstm = nn.LSTM(8, 16, num_layers=3, direction="bidirect")
    >>> outputs, (h, c) = lstm(paddle.ones([4, 2, 8]))
    >>> outputs.shape, h.shape
    (paddle.Size([4, 2, 32]), paddle.Size([6, 4, 16]))
    """

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, direction: str = "forward",
        time_major: bool = False, dropout: float = 0.0, weight_ih_attr: Any = None,
        weight_hh_attr: Any = None, bias_ih_attr: Any = None, bias_hh_attr: Any = None, proj_size: int = 0,
        name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(
            functools.partial(LSTMCell, proj_size=proj_size),
            input_size, hidden_size, num_layers, direction, time_major, dropout,
            weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr,
        )  # fmt: skip


class GRU(RNNBase):
    """Layers of gated recurrent units, run along sequences. Each step is that of `GRUCell`:

        xr, xz, xn = split(x @ weight_ih.T + bias_ih, 3)
        hr, hz, hn = split(h @ weight_hh.T + bias_hh, 3)
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        h = z * h + (1 - z) * tanh(xn + r * hn)

    `layer(inputs, initial_states, sequence_length)` returns `(outputs, h)`.

    - `inputs`: `[batch, steps, input_size]`, or with `time_major` `[steps, batch, input_size]`.
    - `outputs`: the last layer's `h` at each step, `[batch, steps, directions * hidden_size]`, or time first
      like the inputs.
    - `h`: the last states, `[num_layers * directions, batch, hidden_size]`. `initial_states` has the same
      form, and defaults to zeros.

    `LSTM` explains `direction`, `dropout` and `sequence_length`.
    """

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, direction: str = "forward",
        time_major: bool = False, dropout: float = 0.0, weight_ih_attr: Any = None,
        weight_hh_attr: Any = None, bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: Name = None,
    ) -> None:  # fmt: skip
        super().__init__(
            GRUCell, input_size, hidden_size, num_layers, direction, time_major, dropout,
            weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr,
        )  # fmt: skip
