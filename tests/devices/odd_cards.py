"""The example plug-in, with its options set in other ways."""

import numpy as np
from oarlock_abacus import Abacus
from oarlock_abacus.library import kernels as sound

from oarlock.plugin import GraphDevice, Kernels, example, operator, ops


def kernels_but(*operators, dtype=None):
    kernels = Kernels()
    for name, row in sound.rows.items():
        for kind in row.keys() - {dtype} if name not in operators else ():
            traits = {"by_value": (name, kind) in sound.by_value, "in_place": (name, kind) in sound.in_place}
            kernels.add(name, [kind], **traits)(row[kind])
    return kernels


class Narrow(Abacus):
    narrows_int64, kernels = True, kernels_but(dtype="int64")

    def upload(self, array):
        assert array.dtype != np.int64
        return super().upload(array)


class Blocking(Abacus):
    defers_checks, kernels = False, kernels_but("embedding")


class Bare(Abacus):
    """It cannot combine its checks into one verdict."""

    kernels = kernels_but("min")


class Brittle(Abacus):
    kernels = kernels_but()

    @kernels.add("sin", ["float32"])
    def sin(self, result, x):
        raise MemoryError

    @kernels.add("cos", ["float32"])
    def cos(self, result, x):
        return sound.rows["matmul"]["float32"](self, result, x)  # fails in the stream, for want of operands


@operator(example((5,), (5,)))
def doubled_sum(x, y):
    return [total := x + y, total * 2]


@operator(example((4,)), reference=np.cbrt)
def cube_root(x):
    return x


@cube_root.gradient
def by_cube(g, root, x):
    return g / (3 * ops.square(root))


class Compiler(GraphDevice):
    """It notes what it is asked to build."""

    table = {name: ["float32"] for name in ["add", "multiply", "constant", "doubled_sum"]}  # noqa: RUF012
    fused_operators, reuses_inputs, built = (doubled_sum,), True, []
    upload = download = staticmethod(np.array)

    def build(self, graph):
        raise AssertionError("it has `specialize`")

    def specialize(self, graph, scalars, reused):
        self.built.append(([node.op.name for node in graph.nodes], scalars, list(reused)))
        rules = {"doubled_sum": lambda x, y: [x + y, (x + y) * 2], "constant": lambda value, dtype: [value]}
        rules |= {"add": lambda x, y: [x + y], "multiply": lambda x, y: [x * y]}

        def run(*inputs):
            known = dict(zip(graph.inputs, inputs))
            for node in graph.nodes:
                with self.timed(node.op.name):
                    known |= zip(
                        node.outputs, rules[node.op.name](*map(known.get, node.inputs), **node.attrs)
                    )
            return [known[y] for y in graph.outputs]

        return run
