"""Puts quantisers before the products of a `.pdmodel` file, in the form in which PaddleSlim exports them."""

import copy
import shutil
from pathlib import Path

import numpy as np

from oarlock.formats import messages
from oarlock.paddle import inference

# The slots of each product's operands, and the axis along which its weights' scales vary.
_PRODUCTS = {
    "conv2d": ("Input", "Filter", 0),
    "depthwise_conv2d": ("Input", "Filter", 0),
    "matmul_v2": ("X", "Y", 1),
}
_FLOAT32 = 5


def _add(block, kind: str, inputs: dict, outputs: dict, **attributes: dict) -> None:
    operation = block.operations.add(kind=kind)
    for slots, named in (operation.inputs, inputs), (operation.outputs, outputs):
        for name, value in named.items():
            slots.add(name=name, values=[value])
    for name, field in attributes.items():
        operation.attributes.add(name=name, **field)


def _operands(block, operation) -> list:
    """The slots of a product with stored weights. Anything else has none."""
    slots, stored = {x.name: x for x in operation.inputs}, {x.name for x in block.variables if x.persistable}
    found = [slots[name] for name in _PRODUCTS.get(operation.kind, ())[:2]]
    return found if found and found[1].values[0] in stored else []


def _magnitudes(program, parameters: bytes, feed: Path) -> dict[str, float]:
    """The largest element of each product's first operand, on that feed."""
    program = copy.deepcopy(program)
    block = program.blocks[0]
    names = list(dict.fromkeys(x[0].values[0] for y in block.operations if (x := _operands(block, y))))
    while block.operations[-1].kind == "fetch":
        del block.operations[-1]
    for column, name in enumerate(names):
        _add(block, "fetch", {"X": name}, {"Out": "fetch"}, col={"int": column})
    config, graph = inference.Config(), program.SerializeToString()
    config.set_model_buffer(graph, len(graph), parameters, len(parameters))
    predictor = inference.create_predictor(config)
    for name, array in np.load(feed).items():
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return {name: float(abs(predictor.get_output_handle(name).copy_to_cpu()).max()) for name in names}


def quantized_copy(folder: Path, feed: Path) -> Path:
    """A folder beside this one. Its scales come from one feed, which is enough to time it."""
    program = messages.Program.FromString((folder / "inference.pdmodel").read_bytes())
    magnitudes = _magnitudes(program, (folder / "inference.pdiparams").read_bytes(), feed)
    block, original = program.blocks[0], copy.deepcopy(program.blocks[0])
    del block.operations[:]
    for n, operation in enumerate(original.operations):
        if operands := _operands(original, operation):
            (x,), (weight,) = (slot.values for slot in operands)
            scale = {"shape": {"longs": [1]}, "value": {"float": magnitudes[x]}, "dtype": {"int": _FLOAT32}}
            _add(block, "fill_constant", {}, {"Out": f"scale.{n}"}, **scale)
            forms = [
                ("quantize_dequantize_moving_average", {"X": x, "InScale": f"scale.{n}"}),
                ("channel_wise_quantize_dequantize", {"X": weight}),
            ]
            for slot, (form, inputs) in zip(operands, forms):
                slot.values[0] = name = f"{slot.values[0]}.quantized.{n}"
                axis = {"quant_axis": {"int": _PRODUCTS[operation.kind][2]}} if "channel" in form else {}
                _add(
                    block, f"fake_{form}_abs_max", inputs, {"Out": name, "OutScale": f"{name}.scale"}, **axis
                )
        block.operations.append(operation)
    target = shutil.copytree(folder, folder.with_name(f"{folder.name}_int8"))
    (target / "inference.pdmodel").write_bytes(program.SerializeToString())
    return target
