"""Spoils valid files and reads them, in child processes whose memory and time are capped.

`python -m tests.formats.fuzzing FOLDER PARSER FIRST STOP` runs those cases, and prints each one's outcome.
The files of a case that fails stay in the folder.
"""

import contextlib
import functools
import io
import os
import pickle
import random
import re
import resource
import shutil
import signal
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer.main

from oarlock import paddle
from oarlock.cli import ckpt
from oarlock.conformance.gaps import read_gaps
from oarlock.conformance.harness._calls import named
from oarlock.formats import graph_files
from oarlock.graph import OPS, dtypes
from oarlock.paddle._opset.interpreter import legacy_attributes
from oarlock.runtime.tensor.tracing import Trace

from ..models.legacy_cases import COMMON
from . import mutations, other_tools, own_types
from .specimens import KEPT

MEMORY, SECONDS = 3 << 30, 5
COMMAND = typer.main.get_command(ckpt.app)
F = paddle.nn.functional
# Errors that say why a model which has loaded cannot run.
_STOPS = re.compile(
    "the model (in|takes)|input .*must be|is out of range|maximum supported dimension"
    "|Unable to allocate|cannot get|could hold"
)


class Refused(Exception):
    pass


@contextlib.contextmanager
def refusing(name, kinds=ValueError):
    try:
        yield
    except kinds as error:
        assert str(name) in str(error), f"the refusal does not name the file: {error!r}"
        raise Refused from None


def command(*arguments):
    with contextlib.redirect_stderr(errors := io.StringIO()):
        status = COMMAND.main([*map(str, arguments)], standalone_mode=False)
    if status:
        assert status == 1 and "error: " in errors.getvalue()
        raise ValueError(errors.getvalue())


def read_checkpoint(path):
    if path.is_dir() and (singles := list(path.glob("merged.*"))):
        (path,) = singles
    refusals = 0
    for read in (
        lambda: command("inspect", path),
        lambda: command("verify", path),
        lambda: command("merge", path, "out/whole.safetensors", "--force"),
        lambda: command("reshard", path, "out/two", "--mesh", 2, "--format", "paddle", "--dry-run"),
        lambda: paddle.distributed.load_merged_state_dict(path),
    ):
        try:
            with refusing(path):
                read()
        except Refused:
            refusals += 1
    if refusals:
        raise Refused


def read_saved(folder):
    (path,) = folder.iterdir()
    with refusing(path):
        paddle.load(path, safetensors=path.suffix == ".safetensors")


def read_layout(folder):
    with refusing(layout := folder / "layout.toml"):
        mesh = [] if b"mesh =" in layout.read_bytes() else ["--mesh", 2]
        command("reshard", KEPT / "merged.safetensors", "out/new", "--layout", layout, "--dry-run", *mesh)


def read_gap_file(folder):
    with refusing(path := folder / "gaps.txt"):
        for gap in read_gaps(path, OPS):
            gap.covers("sin", "float32")


def read_graph(folder):
    with refusing("the graph"):
        graph_files.from_json((folder / "graph.json").read_bytes())


def read_trace(folder):
    (path,) = folder.iterdir()
    with refusing(path):
        paddle.profiler.load_profiler_result(path)


def run_model(folder):
    """A model that has loaded is a program, which may stop with a program's errors."""
    with refusing(folder):
        predictor = paddle.inference.create_predictor(paddle.inference.Config(folder, "model"))
    with np.load(folder / "inputs.npz") as arrays:
        inputs = [paddle.to_tensor(x) for x in arrays.values()]
    try:
        for result in predictor.run(inputs):
            result.numpy()
    except (IndexError, MemoryError, ValueError) as error:
        assert _STOPS.search(str(error)), f"the cause is not clear: {error!r:.300}"
        raise Refused("stopped") from None


def copied(name):
    def write(folder):
        for path in (KEPT / name).iterdir() if (KEPT / name).is_dir() else [KEPT / name]:
            shutil.copy(path, folder)

    return write


def large_arrays(folder):
    """The command leaves these in the file."""
    rows = np.zeros((130, 130), "float32")
    (folder / "merged.pdparams").write_bytes(pickle.dumps({"a": rows, "b": [np.asfortranarray(rows)]}, 4))


def sliced_array(folder):
    table = {"w": {"OriginShape": (2, 2), "slices": ["w@@.0", "w@@.1"]}}
    saved = {
        "w@@.0": np.arange(3),
        "w@@.1": np.arange(1),
        "UnpackBigParamInfor@@": table,
        "set": {np.int8(1)},
    }
    (folder / "sliced.pd").write_bytes(pickle.dumps(saved, 5))


def with_objects(protocol, folder):
    paddle.save(
        {"w": paddle.ones([2]), **own_types.VALUES, **own_types.OWN}, folder / "merged.pdparams", protocol
    )


def with_generators(folder):
    paddle.save(
        [np.random.default_rng(0), np.random.Philox(0), np.ma.array([1, 2], mask=[0, 1])], folder / "a.pd"
    )


def images(x, weight):
    y = F.max_pool2d(F.relu(F.conv2d(x, weight, padding=1)), 2)
    y = F.conv2d_transpose(F.avg_pool2d(y, 2, 1), weight, stride=2)
    return F.interpolate(y, scale_factor=2, mode="bilinear").mean([2, 3])


def sequences(x, weight):
    rows = F.embedding(x[:, 0, 0].argmax(1), weight.reshape([9, 9]))
    scores = F.softmax(paddle.concat([rows, rows[:, 1:4]], 1).T @ rows, 0)
    return F.layer_norm(scores.cumsum(1), [9]).tile([2, 1])


def branches(x, weight):
    return paddle.static.nn.cond(x.sum() > 0, lambda: x[:, 1:].flip(1) * weight.sum(), lambda: -x[:, :2])


def json_model(function, folder):
    rng = np.random.default_rng(0)
    weight = paddle.to_tensor(rng.random((3, 3, 3, 3), "float32"))
    paddle.jit.save(
        lambda x: function(x, weight), folder / "model", [paddle.static.InputSpec([None, 3, 8, 8])]
    )
    np.savez(folder / "inputs.npz", rng.random((2, 3, 8, 8), "float32"))


def graph(function, folder):
    trace = Trace()
    arguments = [trace.argument(paddle.zeros(shape)._type) for shape in ([2, 3, 8, 8], [3, 3, 3, 3])]
    with trace.recording():
        trace.graph.outputs = [trace.local(function(*arguments))]
    (folder / "graph.json").write_text(graph_files.to_json(trace.graph))


def legacy_model(case, folder):
    """One operator, whose input sizes are all free."""
    slots = [
        named(case.inputs),
        {f"{slot}": {f">{name}": x for name, x in xs.items()} for slot, xs in named(case.outputs).items()},
    ]
    arrays, results = ({name: x for xs in side.values() for name, x in xs.items()} for side in slots)
    inputs, outputs = (
        {name: (x.dtype, [-1] * x.ndim) for name, x in side.items()} for side in (arrays, results)
    )
    attrs = {
        name: x if name.endswith("dtype") else legacy_attributes({name: x})[name]
        for name, x in case.attrs.items()
    }
    operation = case.kind, *({slot: " ".join(xs) for slot, xs in side.items()} for side in slots), attrs
    other_tools.legacy_model(folder / "model", inputs, [operation], {}, outputs)
    np.savez(folder / "inputs.npz", *arrays.values())


class Parser(NamedTuple):
    seeds: list[Callable[[Path], None]]  # each writes valid files
    spoilers: dict[str, Callable]  # for the files that match each pattern
    read: Callable[[Path], None]


def each(write, items):
    return [functools.partial(write, item) for item in items]


NETWORKS = [images, sequences, branches]
PICKLES, TENSORS = mutations.pickled, mutations.safetensors
PARSERS = {
    "json model": Parser(each(json_model, NETWORKS), {"*.json": mutations.json_model}, run_model),
    "legacy model": Parser(
        each(legacy_model, [x for x in COMMON if x.attrs]), {"*.pdmodel": mutations.protobuf}, run_model
    ),
    "parameter records": Parser(each(json_model, [branches]), {"*.pdiparams": mutations.raw}, run_model),
    "saved object": Parser(
        [*map(copied, ["trained.pdparams", "trained.pdopt", "nested.pd"]), sliced_array],
        {"*": PICKLES},
        read_saved,
    ),
    "objects": Parser([*each(with_objects, [2, 4]), with_generators], {"*": PICKLES}, read_saved),
    "checkpoint with objects": Parser(each(with_objects, [4]), {"*": PICKLES}, read_checkpoint),
    "flat safetensors": Parser([copied("flat.safetensors")], {"*": TENSORS}, read_saved),
    "graph": Parser(each(graph, NETWORKS), {"*": mutations.json_text}, read_graph),
    "own checkpoint": Parser(
        [copied("checkpoint")], {"*.json": mutations.manifest, "rank0*": TENSORS}, read_checkpoint
    ),
    "saved checkpoint": Parser([copied("merged.pdparams"), large_arrays], {"*": PICKLES}, read_checkpoint),
    "safetensors checkpoint": Parser([copied("merged.safetensors")], {"*": TENSORS}, read_checkpoint),
    "hugging face": Parser(
        [copied("hub")], {"*.json": mutations.json_text, "*.safetensors": TENSORS}, read_checkpoint
    ),
    "paddle distributed": Parser(
        [copied("distributed")], {"*.metadata": PICKLES, "*.distcp": PICKLES}, read_checkpoint
    ),
    "paddle static": Parser([other_tools.paddle_static], {"*": PICKLES}, read_checkpoint),
    "torch distributed": Parser(
        [other_tools.torch_distributed], {".metadata": PICKLES, "*.distcp": mutations.zipped}, read_checkpoint
    ),
    "torch safetensors": Parser([other_tools.torch_safetensors], {"*": TENSORS}, read_checkpoint),
    "layout": Parser([copied("layout.toml")], {"*": mutations.typed}, read_layout),
    "gaps": Parser([copied("gaps.txt")], {"*": mutations.typed}, read_gap_file),
    "trace": Parser([copied("trace.json")], {"*": mutations.json_text}, read_trace),
    "binary trace": Parser([copied("trace.pb")], {"*": mutations.raw}, read_trace),
}


@functools.cache
def valid_files(seed):
    shutil.rmtree(folder := Path("valid"), ignore_errors=True)
    folder.mkdir()
    seed(folder)
    return {path.name: path.read_bytes() for path in sorted(folder.iterdir())}


def outcome(name, number, folder):
    """Case 0 is a file that has not been spoilt."""
    parser, chance = PARSERS[name], random.Random(f"{name} {number}")
    files = dict(valid_files(chance.choice(parser.seeds)))
    pattern, spoil = chance.choice(list(parser.spoilers.items()))
    victim = chance.choice([file for file in files if Path(file).match(pattern)])
    if number:
        files[victim] = (mutations.raw if chance.random() < 0.3 else spoil)(files[victim], chance)
    folder.mkdir()
    for file, data in files.items():
        (folder / file).write_bytes(data)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)  # which ends the process, even inside native code
    try:
        parser.read(folder)
        found = "read"
    except Refused as refusal:
        found = str(refusal) or "refused"
    except BaseException:
        lines = [line[:300] for line in traceback.format_exc(-4).splitlines()]
        return f"raised {lines!r}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    shutil.rmtree(folder)
    return found


def forbid_code(event, arguments):
    if event == "compile" and mutations.CODE in str(arguments[0]):
        os.abort()


def serve(name, numbers, report):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.addaudithook(forbid_code)
    warnings.simplefilter("ignore")
    with open(os.devnull, "w", encoding="utf-8") as sys.stdout:
        for number in numbers:
            print(outcome(name, number, Path(f"{name} {number}")), file=report, flush=True)


def outcomes(name, first, stop):
    """A child that dies has failed its case, and another goes on from the next."""
    while first < stop:
        source, sink = os.pipe()
        if not (child := os.fork()):
            try:
                serve(name, range(first, stop), open(sink, "w", encoding="utf-8"))  # noqa: SIM115
            except BaseException:
                traceback.print_exc()
            os._exit(0)
        os.close(sink)
        with open(source, encoding="utf-8") as lines:
            for line in lines:
                yield first, line.rstrip()
                first += 1
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if first < stop:
            yield first, f"died of {signal.Signals(-status).name if status < 0 else 'an error'}"
            first += 1


if __name__ == "__main__":
    dtypes.bfloat16.numpy  # noqa: B018 (its import is slow, and would count against each child's time)
    os.chdir(sys.argv[1])
    for name, first, stop in zip(*[iter(sys.argv[2:])] * 3):
        for number, found in outcomes(name, int(first), int(stop)):
            print(name, number, found, sep="\t", flush=True)
