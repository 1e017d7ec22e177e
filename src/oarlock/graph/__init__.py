"""Element types, sizes, operators and graphs: the vocabulary that every other layer shares."""

from oarlock.graph import dtypes, sizes
from oarlock.graph.dtypes import Array, DType
from oarlock.graph.graph import (
    AttrItems,
    Attrs,
    Gradients,
    Graph,
    Node,
    Rule,
    Value,
    build,
    called,
    inline,
    prune,
    repeat,
    rewrite,
    types_of,
)
from oarlock.graph.op import OPS, Composite, Op, Primitive, Sizing
from oarlock.graph.sizes import Dim, Shape, Size, SizeScope
from oarlock.graph.types import OPEN, ListType, TensorType

__all__ = [
    "OPEN", "OPS", "Array", "AttrItems", "Attrs", "Composite", "DType", "Dim", "Gradients", "Graph",
    "ListType", "Node", "Op", "Primitive", "Rule", "Shape", "Size", "SizeScope", "Sizing",
    "TensorType", "Value", "build", "called", "dtypes", "inline", "prune",
    "repeat", "rewrite", "sizes", "types_of",
]  # fmt: skip
