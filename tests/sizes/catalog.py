"""The calls that are tried with unknown sizes: those of the comparisons with Paddle, and `calls.txt`."""

import ast
import json
import re
from pathlib import Path

from oarlock import paddle

HERE = Path(__file__).parent
_NOTATION = {"F", "array", "fixed", "given", "ints", "mask", "nn", "np", "paddle", "x", "float", "slice"}
_FAMILIES = """complex_numbers constant_operands detection edges einsum fourier linear_algebra losses
nn_attention_and_utilities nn_convolution nn_normalization nn_pixels nn_pooling nn_recurrent random_functions
special_functions tensor_arithmetic tensor_arranging tensor_members tensor_ordering tensor_subscripts"""


def _calls(line):
    """A line's separate expressions that have an input, and need nothing from the rest of their file."""
    whole = ast.parse(line, mode="eval").body
    for part in whole.elts if isinstance(whole, ast.Tuple) else [whole]:
        nodes = list(ast.walk(part))
        used = {node.id for node in nodes if isinstance(node, ast.Name)}
        own = {node.arg for node in nodes if isinstance(node, ast.arg)}
        if (
            used - own <= _NOTATION
            and used & {"x", "ints", "mask"}
            and not re.search(r"Parameter\(|\.save\(", line)
        ):
            yield ast.unparse(part)


def calls():
    lines = [line for line in (HERE / "calls.txt").read_text().splitlines() if line and line[0] != "#"]
    for family in _FAMILIES.split():
        recorded = (HERE.parent / "parity" / "recorded" / f"{family}.jsonl").read_text()
        lines += [json.loads(line)[0] for line in recorded.splitlines()]
    found = [call for line in lines for call in _calls(line)]
    names = [re.match(r"(?:paddle\.(\w+)\((?=x|ints|mask))?", call)[1] for call in found]
    in_place = {name: call for name, call in zip(names, found) if name and hasattr(paddle, f"{name}_")}
    found += [call.replace(f"{name}(", f"{name}_(", 1) for name, call in in_place.items()]
    return list(dict.fromkeys(found))
