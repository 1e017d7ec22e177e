"""How Oarlock compares: for each model, the best of some engines' times over that of one of Oarlock's."""

import statistics
from pathlib import Path
from typing import NamedTuple

from rich import box
from rich.table import Table

from .workloads import ENGINES


class Ratio(NamedTuple):
    mode: str
    above: tuple[str, ...]
    below: str


_PEERS = tuple(engine for engine in ENGINES if not engine.startswith("oarlock") and "bfloat16" not in engine)
RATIOS = {
    "Inference: fastest peer / predictor": Ratio("infer", _PEERS, "oarlock-predictor"),
    "Training: fastest peer / eager": Ratio("train", _PEERS, "oarlock"),
    "Training in bfloat16: PyTorch / eager": Ratio("train", ("torch-bfloat16",), "oarlock-bfloat16"),
    "Inference: eager / predictor": Ratio("infer", ("oarlock",), "oarlock-predictor"),
    "Inference: float32 / bfloat16": Ratio("infer", ("oarlock",), "oarlock-bfloat16"),
    "Training: float32 / bfloat16": Ratio("train", ("oarlock",), "oarlock-bfloat16"),
}


def find(records: list[dict]) -> dict[str, dict[str, float]]:
    """The ratios that the records allow, by title and model."""
    times = {(r["model"], r["mode"], r["engine"]): r["median_ms"] for r in records if "failure" not in r}
    found: dict[str, dict[str, float]] = {}
    for title, (mode, above, below) in RATIOS.items():
        for model in dict.fromkeys(r["model"] for r in records):
            others = [times[key] for engine in above if (key := (model, mode, engine)) in times]
            if others and (model, mode, below) in times:
                found.setdefault(title, {})[model] = min(others) / times[model, mode, below]
    return found


def table(ratios: dict[str, dict[str, float]]) -> Table:
    result = Table("model", *ratios, box=box.SIMPLE)
    for model in dict.fromkeys(model for column in ratios.values() for model in column):
        result.add_row(model, *(f"{x[model]:.2f}" if model in x else "" for x in ratios.values()))
    result.add_row(
        "geometric mean", *(f"{statistics.geometric_mean(x.values()):.2f}" for x in ratios.values())
    )
    return result


def plot(ratios: dict[str, dict[str, float]], path: Path) -> None:
    """Bars for the ratios against peers. Losses are red."""
    from matplotlib.figure import Figure

    shown = {title: column for title, column in ratios.items() if RATIOS[title].above is _PEERS}
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for number, (title, column) in enumerate(shown.items(), 1):
        axes = figure.add_subplot(1, len(shown), number, title=title, xlabel="above 1, Oarlock is faster")
        colours = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in column.values()]
        axes.bar_label(axes.barh(list(column), list(column.values()), color=colours), fmt=" %.2f")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.12)
        axes.invert_yaxis()
    figure.savefig(path)
