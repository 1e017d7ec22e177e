"""What an operator is: a name with its rules."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from oarlock.graph.dtypes import ALL, FLOAT8, DType, bool_
from oarlock.graph.graph import OPS, AttrItems, Attrs, Graph, Operand, Value, append, build, types_of
from oarlock.graph.sizes import UnknownSizeError, in_rule
from oarlock.graph.types import ListType, TensorType

__all__ = ["OPS", "Composite", "Op", "Primitive", "Sizing"]

Types = Sequence[TensorType | None]


class Op:
    """An operator. Operands are positional; attributes are hashable keywords.

    An attribute that is annotated as a `Shape` holds sizes that may become symbolic.

    `grad(g, out, *operands, **attrs)` gives the operands' gradients, None for those without one. With
    several results, `g` and `out` are tuples, and an unused result's `g` is None. Whatever the rule reads
    is what the tape saves. The rule of a `holomorphic` operator is written as if for real numbers.
    With `saves_all`, it saves every operand and result, for a device that takes the gradient whole.
    """

    effect = False
    communicates = False  # with other ranks, so a call must run exactly once
    holomorphic = True
    saves_all = False

    def __init__(self, name: str, signature: Callable[..., Any], dtypes: Sequence[DType]) -> None:
        self.name = name
        self.dtypes = tuple(dtypes)  # accepted for the first operand
        self.grad: Callable[..., Any] | None = None
        self._signature = signature
        self.meaning = signature.__doc__  # for the reference page

    def __repr__(self) -> str:
        return self.name

    def register(self) -> None:
        if OPS.setdefault(self.name, self) is not self:
            raise ValueError(f"there is already an operator named {self.name}")

    @functools.cached_property
    def size_attrs(self) -> frozenset[str]:
        hints = getattr(self._signature, "__annotations__", {})
        return frozenset(name for name, hint in hints.items() if hint in ("Shape", "tuple[Shape, ...]"))

    def map_sizes(self, attrs: Iterable[tuple[str, Any]], change: Callable[[Any], Any]) -> AttrItems:
        """The attributes' names and values, with what `change` makes of those that hold sizes."""
        return tuple((name, change(attr) if name in self.size_attrs else attr) for name, attr in attrs)

    def gradient(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """Decorator that sets the gradient rule."""
        self.grad = rule
        return rule

    def __call__(self, *operands: Operand | None, **attrs: Hashable) -> Value:
        (result,) = self.results(*operands, **attrs)
        return result

    def results(self, *operands: Operand | None, **attrs: Hashable) -> list[Value]:
        """Adds a node to the graph being built. A number takes the type of the tensors beside it."""
        given = [value.dtype for value in operands if isinstance(value, Value)]
        dtype = next((dtype for dtype in given if dtype is not bool_), bool_)
        inputs = [
            value if value is None or isinstance(value, Value) else OPS["constant"](value=value, dtype=dtype)
            for value in operands
        ]
        return append(self, inputs, attrs, self.infer(types_of(inputs), attrs))

    def infer(self, types: Types, attrs: Attrs) -> tuple[TensorType, ...]:
        """The result types. An invalid call raises an error that names the operator and its operands."""
        try:
            if types and types[0] is not None and types[0].dtype not in self.dtypes:
                if types[0].dtype in FLOAT8:
                    raise TypeError("does not take float8; cast it to a wider float first")
                raise TypeError(f"accepts {', '.join(dtype.name for dtype in self.dtypes)}")
            return in_rule(lambda: self._infer(types, attrs))
        except UnknownSizeError:
            raise
        except (TypeError, ValueError) as error:
            # Through nested composites, the user hears of the outermost call and the innermost cause.
            cause = getattr(error, "cause", str(error))
            refusal = type(error)(f"{self.name}: {cause}{self._describe(types)}")
            refusal.cause = cause  # type: ignore[union-attr]
            raise refusal from None

    def _infer(self, types: Types, attrs: Attrs) -> tuple[TensorType, ...]:
        raise NotImplementedError

    def _describe(self, types: Types) -> str:
        names: list[str] = []
        for parameter in inspect.signature(self._signature).parameters.values():
            if parameter.kind is parameter.VAR_POSITIONAL:
                names += [f"{parameter.name}[{position}]" for position in range(len(types))]
            names.append(parameter.name)
        described = ", ".join(f"{name} is {type}" for name, type in zip(names, types) if type is not None)
        return described and f": {described}"


class Primitive(Op):
    """An operator defined by a type rule and a NumPy reference.

    `host`: no device is expected to have it. `effect`: it is never dropped, merged or reordered.
    `overwrites`: the reference may write its result into its first operand.
    """

    def __init__(
        self,
        name: str,
        type_rule: Callable[..., TensorType | tuple[TensorType, ...]],
        reference: Callable[..., Any],
        dtypes: Sequence[DType] = ALL,
        *,
        host: bool = False,
        effect: bool = False,
        overwrites: bool = False,
    ) -> None:
        super().__init__(name, type_rule, dtypes)
        self.type_rule, self.reference = type_rule, reference
        self.host, self.effect, self.overwrites = host, effect, overwrites

    def _infer(self, types: Types, attrs: Attrs) -> tuple[TensorType, ...]:
        result = self.type_rule(*types, **attrs)
        return result if isinstance(result, tuple) else (result,)


class Composite(Op):
    """An operator defined by a pure body in simpler ones, which gives it types, gradients and devices."""

    def __init__(self, name: str, body: Callable[..., Any], dtypes: Sequence[DType] = ALL) -> None:
        super().__init__(name, body, dtypes)
        self.body = body

    def decomposition(self, types: Types, attrs: Attrs) -> Graph:
        """The body as a graph over the operands that are present."""
        return _decomposition(self, tuple(types), tuple(attrs.items()))

    def _infer(self, types: Types, attrs: Attrs) -> tuple[TensorType, ...]:
        return tuple(value.type for value in self.decomposition(types, attrs).outputs)


class Sizing(Primitive):
    """An operator that the runtime runs between the stages of a plan, since the data decides its sizes.

    Its type rule puts `OPEN` for such a size, and the numbers below that for further, independent ones. In a
    graph, the attribute `defines` has a data symbol for each of those numbers. No rule sees that attribute.
    """

    def _infer(self, types: Types, attrs: Attrs) -> tuple[TensorType, ...]:
        found = super()._infer(types, {name: attr for name, attr in attrs.items() if name != "defines"})
        if not (symbols := attrs.get("defines")):
            return found
        return tuple(
            TensorType(y.dtype, tuple(symbols[~n] if isinstance(n, int) and n < 0 else n for n in y.shape))
            for y in found
        )

    def open_sizes(self, types: Types, attrs: Attrs) -> int:
        """How many symbols a call defines."""
        tensors = [y for y in self.infer(types, attrs) if not isinstance(y, ListType)]
        return -min([0, *(n for y in tensors for n in y.shape if isinstance(n, int))])


@functools.lru_cache(maxsize=4096)
def _decomposition(op: Composite, types: tuple[TensorType | None, ...], attrs: AttrItems) -> Graph:
    return build(functools.partial(op.body, **dict(attrs)), types)
