"""Time exported networks in Oarlock's predictor, beside ONNX Runtime and OpenVINO, in each precision."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np

from . import agreement, driver, markdown, network_files
from .networks_worker import Serving

_STATUSES = """The exit status is 0 on success, 1 if Oarlock fails or no peer confirms its float32 result,
and 2 for wrong usage."""
_TOLERANCE = 2e-3
_FLOAT32_PEERS = ("onnxruntime", "openvino")

Results = dict[str, driver.Measurement]


def _servings(network: network_files.Network) -> dict[str, Serving]:
    """By the heading of each one's column."""
    files = {"oarlock": network.floats, "onnxruntime": network.onnx, "openvino": network.onnx}
    found = {engine: (engine, file) for engine, file in files.items()}
    if network.quantized:
        found["oarlock-int8"] = "oarlock", network.quantized
        for peer in _FLOAT32_PEERS:
            found |= {f"{peer}-int8-{n}": (peer, file) for n, file in enumerate(network.quantized_onnx)}
    else:
        found["oarlock-bfloat16"] = "oarlock-bfloat16", network.floats
        found["openvino-default"] = "openvino-default", network.onnx
    return {name: Serving(engine, str(file), str(network.feed)) for name, (engine, file) in found.items()}


def _ms(results: Results, start: str, exactly: bool = True) -> float | None:
    """The least time of the engines with that name, or with names that start so."""
    named = [m for name, m in results.items() if (name == start if exactly else name.startswith(start))]
    return min((m.median * 1e3 for m in named if not m.failure), default=None)


def error(actual: list, expected: list) -> float:
    """The root mean square of the differences over that of the values, for the worst output."""
    if list(map(len, actual)) != list(map(len, expected)):
        return np.inf
    pairs = ((np.array(a, float), np.array(b, float)) for a, b in zip(actual, expected))
    return max(float(np.linalg.norm(a - b) / (np.linalg.norm(b) or 1)) for a, b in pairs)


def _error(results: Results, name: str, reference: str) -> float:
    failed = results[name].failure or results[reference].failure
    return np.inf if failed else error(results[name].results, results[reference].results)


def _ratio(peers: list[float | None], own: float | None) -> float | None:
    times = [time for time in peers if time]
    return min(times) / own if times and own else None


def _table(headings: list[str], rows: dict[str, list], means: list[int]) -> str:
    """The columns that `means` numbers get a geometric mean."""
    last = [
        statistics.geometric_mean(found)
        if n in means and (found := [x[n] for x in rows.values() if x[n]])
        else ""
        for n in range(len(headings))
    ]
    body = [[f"`{name}`", *("fails" if x is None else x for x in row)] for name, row in rows.items()]
    return markdown.table(["Network", *headings], [*body, ["Geometric mean", *last]])


def tables(measured: dict[str, Results]) -> list[str]:
    floats, halves, integers = {}, {}, {}
    for name, results in measured.items():
        own, *peers = (_ms(results, engine) for engine in ("oarlock", *_FLOAT32_PEERS))
        if "oarlock-int8" in results:
            narrow = _ms(results, "oarlock-int8")
            peers = [_ms(results, f"{peer}-int8", exactly=False) for peer in _FLOAT32_PEERS]
            integers[name] = [narrow, own, _ratio([own], narrow), *peers, _ratio(peers, narrow)]
            continue
        floats[name] = [own, *peers, _ratio(peers, own)]
        half, default = _ms(results, "oarlock-bfloat16"), _ms(results, "openvino-default")
        errors = [
            _error(results, *pair)
            for pair in (("oarlock-bfloat16", "oarlock"), ("openvino-default", "openvino"))
        ]
        halves[name] = [
            half,
            default,
            _ratio([default], half),
            *(f"{x:.0e}" if x < np.inf else "" for x in errors),
        ]
    peers = ["ONNX Runtime", "OpenVINO", "Fastest peer / Oarlock"]
    layouts = [
        (["Oarlock, float32", *peers], floats, [3]),
        (
            [
                "Oarlock, bfloat16",
                "OpenVINO's default",
                "OpenVINO / Oarlock",
                "Oarlock's error",
                "OpenVINO's",
            ],
            halves,
            [2],
        ),
        (["Oarlock, int8", "Oarlock, float32", "float32 / int8", *peers], integers, [2, 5]),
    ]
    return [_table(*layout) for layout in layouts if layout[1]]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.networks", description=__doc__, epilog=_STATUSES
    )
    parser.add_argument(
        "folders", nargs="*", type=Path, metavar="FOLDER",
        help="holds a model, and its inputs by name in feed0.npz (default: RapidOCR's PP-OCR models)",
    )  # fmt: skip
    parser.add_argument("--seconds", type=float, default=1.0, help="time given to each figure (default: 1)")
    arguments = parser.parse_args()
    if lacking := [folder for folder in arguments.folders if not (folder / network_files.FEED).is_file()]:
        parser.error(f"{lacking[0]} has no {network_files.FEED}")
    measured, failures, comparisons = {}, [], {}
    with tempfile.TemporaryDirectory() as scratch:
        for folder in arguments.folders or network_files.ocr_folders(Path(scratch)):
            print(f"timing {folder.name}", file=sys.stderr)
            servings = _servings(
                network_files.prepared(folder.resolve(), Path(tempfile.mkdtemp(dir=scratch)))
            )
            found = driver.measure(
                list(servings.values()), arguments.seconds, sys.executable, "networks_worker"
            )
            measured[folder.name] = results = dict(zip(servings, found))
            failures += [f"{m.case}: {m.failure}" for m in found if m.failure and m.case.library == "oarlock"]
            least, peer = min((_error(results, "oarlock", peer), peer) for peer in _FLOAT32_PEERS)
            comparisons[folder.name] = agreement.Comparison(peer, least, _TOLERANCE)
    print(*tables(measured), sep="\n\n")
    return agreement.exit_status(failures, comparisons)


if __name__ == "__main__":
    sys.exit(main())
