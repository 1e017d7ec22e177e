"""Single steps of recurrent networks."""

from __future__ import annotations

from typing import Any, ClassVar

from oarlock.graph import Dim
from oarlock.paddle._core.arguments import Name, choice, shape_of
from oarlock.paddle._core.nests import leaves, refilled
from oarlock.paddle._tensor import Tensor
from oarlock.paddle.nn._param_attr import ParamAttr
from oarlock.paddle.nn._recurrence import Cell
from oarlock.paddle.nn.initializer import Constant, Uniform
from oarlock.paddle.nn.layer.layers import Layer
from oarlock.paddle.tensor.creation import full
from oarlock.runtime.tensor.placement import follows_inputs


def _shapes_as_leaves(nest: Any) -> Any:
    """Each shape becomes an iterator over its sizes, without a leading -1 for the batch."""
    if isinstance(nest, dict):
        return {key: _shapes_as_leaves(item) for key, item in nest.items()}
    if all(isinstance(item, int | Dim) for item in nest):
        return iter(nest[1:] if nest and nest[0] == -1 else nest)
    items = [_shapes_as_leaves(item) for item in nest]
    return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)


class RNNCellBase(Layer):
    """The base of cells: layers that map inputs and states to outputs and new states."""

    @property
    def state_shape(self) -> Any:
        """The shape of each state, without the batch."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_shape")

    @property
    def state_dtype(self) -> Any:
        """The dtype of all states, or of each. None is the default dtype."""
        return None

    @follows_inputs
    def get_initial_states(
        self, batch_ref: Any, shape: Any = None, dtype: Any = None, init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:  # fmt: skip
        """Constant states for the batch of `batch_ref`, nested like `shape` or else `state_shape`."""
        like = leaves(batch_ref)[0]
        batch = shape_of("get_initial_states", like)[batch_dim_idx]
        shapes = _shapes_as_leaves(self.state_shape if shape is None else shape)
        kinds = leaves(self.state_dtype if dtype is None else dtype)
        pairs = zip(leaves(shapes), kinds * len(leaves(shapes)) if len(kinds) == 1 else kinds, strict=True)
        return refilled(shapes, [full([batch, *sizes], init_value, kind) for sizes, kind in pairs])


class StandardCell(RNNCellBase):
    """A cell whose gates are linear in its input and its hidden state."""

    _GATES: ClassVar = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}

    def __init__(
        self, mode: str, input_size: int, hidden_size: int, attrs: tuple[Any, ...], proj_size: int = 0
    ) -> None:
        super().__init__()
        if hidden_size < 1:
            raise ValueError(f"{type(self).__name__}: hidden_size must be positive, not {hidden_size}")
        if not 0 <= proj_size < hidden_size:
            raise ValueError(f"{type(self).__name__}: proj_size must be from 0 to {hidden_size - 1}")
        self._mode = mode
        self.input_size, self.hidden_size, self.proj_size = input_size, hidden_size, proj_size
        gates = self._GATES[mode] * hidden_size
        shapes = [gates, input_size], [gates, proj_size or hidden_size], [gates], [gates]
        self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh = map(self._parameter, shapes, attrs)
        if proj_size:
            self.weight_ho = self._parameter([hidden_size, proj_size], attrs[1])

    def _parameter(self, shape: list[int], attr: Any) -> Any:
        is_bias, bound = len(shape) == 1, self.hidden_size**-0.5
        if attr is False:  # Paddle still has the parameter, and files list it
            attr = ParamAttr(initializer=Constant(0.0 if is_bias else 1.0), trainable=False)
        return self.create_parameter(shape, attr, None, is_bias, Uniform(-bound, bound))

    @property
    def state_shape(self) -> Any:
        own = (self.hidden_size,)
        return ((self.proj_size or self.hidden_size,), own) if self._mode == "LSTM" else own

    @property
    def state_dtype(self) -> Any:
        return self.weight_hh.dtype

    def _cell(self) -> Cell:
        projection = self.weight_ho if self.proj_size else None
        return Cell(self._mode, self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh, projection)

    def forward(self, inputs: Tensor, states: Any = None) -> tuple[Tensor, Any]:
        """The output and the next states, for `[batch, input_size]` inputs."""
        shape_of(type(self).__name__, inputs, 2)
        cell, states = self._cell(), self.get_initial_states(inputs) if states is None else states
        output, moved = cell.step(cell.given(inputs), leaves(states))
        return output, tuple(moved) if self._mode == "LSTM" else output

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}" + ", activation=relu" * (self._mode == "RNN_RELU")


class SimpleRNNCell(StandardCell):
    """One step of Elman's network. `activation` is "tanh" or "relu".

        h = activation(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh)

    `cell(x, h)` takes `[batch, input_size]` and `[batch, hidden_size]`, and returns the new `h` twice: as the
    output and as the state. `h` defaults to zeros.

    `weight_ih` is `[hidden_size, input_size]`, `weight_hh` is `[hidden_size, hidden_size]`, and the biases
    are `[hidden_size]`. All start uniform within `1 / sqrt(hidden_size)` of zero.
    """

    def __init__(
        self, input_size: int, hidden_size: int, activation: str = "tanh", weight_ih_attr: Any = None,
        weight_hh_attr: Any = None, bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: Name = None,
    ) -> None:  # fmt: skip
        choice("SimpleRNNCell", "activation", activation, ("tanh", "relu"))
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__(f"RNN_{activation.upper()}", input_size, hidden_size, attrs)
        self.activation = activation


class LSTMCell(StandardCell):
    """One step of long short-term memory.

        i, f, g, o = split(x @ weight_ih.T + bias_ih + h @ weight_hh.T + bias_hh, 4)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    `cell(x, (h, c))` takes `[batch, input_size]` and two `[batch, hidden_size]` states, which default to
    zeros. It returns `(h, (h, c))`.

    `weight_ih` is `[4 * hidden_size, input_size]`, `weight_hh` is `[4 * hidden_size, hidden_size]`, and the
    biases are `[4 * hidden_size]`. All start uniform within `1 / sqrt(hidden_size)` of zero. With
    `proj_size`, `h` is then multiplied by a `[hidden_size, proj_size]` `weight_ho`, and has that width.
    """

    def __init__(
        self, input_size: int, hidden_size: int, weight_ih_attr: Any = None, weight_hh_attr: Any = None,
        bias_ih_attr: Any = None, bias_hh_attr: Any = None, proj_size: int = 0, name: Name = None,
    ) -> None:  # fmt: skip
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("LSTM", input_size, hidden_size, attrs, proj_size)


class GRUCell(StandardCell):
    """One step of a gated recurrent unit.

        xr, xz, xn = split(x @ weight_ih.T + bias_ih, 3)
        hr, hz, hn = split(h @ weight_hh.T + bias_hh, 3)
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        h = z * h + (1 - z) * tanh(xn + r * hn)

    `cell(x, h)` takes `[batch, input_size]` and `[batch, hidden_size]`, and returns the new `h` twice: as the
    output and as the state. `h` defaults to zeros.

    `weight_ih` is `[3 * hidden_size, input_size]`, `weight_hh` is `[3 * hidden_size, hidden_size]`, and the
    biases are `[3 * hidden_size]`. All start uniform within `1 / sqrt(hidden_size)` of zero.
    """

    def __init__(
        self, input_size: int, hidden_size: int, weight_ih_attr: Any = None, weight_hh_attr: Any = None,
        bias_ih_attr: Any = None, bias_hh_attr: Any = None, name: Name = None,
    ) -> None:  # fmt: skip
        attrs = weight_ih_attr, weight_hh_attr, bias_ih_attr, bias_hh_attr
        super().__init__("GRU", input_size, hidden_size, attrs)
