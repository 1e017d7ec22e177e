"""The statements of Paddle's `aoa_config`, which rename, transpose, cast, join and split tensors.

A statement is `inputs -> outputs, settings`. They run in order, so each may read what an earlier one made.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from oarlock.formats.checkpoints import derived
from oarlock.formats.checkpoints.arranging import declared_fused
from oarlock.formats.checkpoints.contents import Checkpoint, Entry
from oarlock.formats.checkpoints.layout_file import Rule
from oarlock.formats.checkpoints.storage import type_named
from oarlock.formats.files import about
from oarlock.sharding.fusing import parts_of

_NOTHING = "_"
_GROUPED = "fused_qkv"  # each group's queries, key and value in turn, for any number of ranks
_KINDS = {_GROUPED: "qkv", "fused_qkv_old": "qkv", "fused_ffn": "gate_up"}
_SETTINGS = ("axis", "dtype", "num_heads", "num_key_value_groups", "permute")
_WILDCARD = re.compile(r"\$([A-Z_]+_ID)\b")
_NAME = re.compile(rf"(?:{_WILDCARD.pattern}|[^\s,^$*=>])+")
_ITEM = re.compile(r"""(?:'[^']*'|"[^"]*"|[^,])+""")


@dataclass
class _Statement:
    inputs: list[str]  # each may end in ^T
    outputs: list[str]
    fusion: str | None
    settings: dict[str, Any]

    @staticmethod
    def parsed(text: str) -> _Statement:
        left, _, right = text.partition("->")
        inputs, items = ([item.strip() for item in _ITEM.findall(side)] for side in (left, right))
        settings = dict(re.split(r"\s*=\s*", item, maxsplit=1) for item in items if "=" in item)
        fusions = [item for item in items[1:] if item.startswith("fused_") and "." not in item]
        outputs = [item for item in items if "=" not in item and item not in fusions]
        names = [*(name.removesuffix("^T") for name in inputs), *outputs]
        if not (
            min(len(inputs), len(outputs)) == 1
            and all(map(_NAME.fullmatch, names))
            and settings.keys() <= set(_SETTINGS)
            and fusions in ([], *([kind] for kind in _KINDS))
        ):
            raise NotImplementedError(
                f"aoa_config: Oarlock does not have {text!r}, only `inputs -> outputs` with one name on a"
                f" side, followed by any of {', '.join([*_KINDS, *_SETTINGS])}"
            )
        values = {name: ast.literal_eval(value) for name, value in settings.items()}
        return _Statement(inputs, outputs, fusions[0] if fusions else None, values)

    def instances(self, names: Collection[str]) -> Iterator[_Statement]:
        """One for each way to fill the wildcards that makes the first input one of those names."""
        first = self.inputs[0].removesuffix("^T")
        if not (wildcards := _WILDCARD.findall(first)):
            yield self
            return
        pattern = re.compile(r"(\d+)".join(map(re.escape, _WILDCARD.split(first)[::2])))
        for match in list(filter(None, map(pattern.fullmatch, names))):
            numbers = dict(zip(wildcards, match.groups()))
            inputs, outputs = ([_filled(x, numbers) for x in side] for side in (self.inputs, self.outputs))
            yield replace(self, inputs=inputs, outputs=outputs)

    def results(self, entries: list[Entry]) -> list[Entry]:
        entries = [
            derived.transposed(x) if name.endswith("^T") else x for name, x in zip(self.inputs, entries)
        ]
        if self.fusion is not None:
            entries = self._fused(entries, _KINDS[self.fusion])
        elif len(entries) != len(self.outputs):
            if (axis := self.settings.get("axis")) is None:
                raise ValueError("to join or split, it needs an axis")
            shares = (1,) * len(self.outputs)
            entries = (
                [derived.joined(entries, axis)] if entries[1:] else derived.split(entries[0], axis, shares)
            )
        if "permute" in self.settings:
            order = tuple(ast.literal_eval(self.settings["permute"]))
            entries = [derived.transposed(x, order) for x in entries]
        if "dtype" in self.settings:
            entries = [derived.cast(x, type_named(self.settings["dtype"])) for x in entries]
        return entries

    def _fused(self, entries: list[Entry], kind: str) -> list[Entry]:
        """Fuses the parts, or takes them apart, or says of one tensor that it is fused."""
        axis = self.settings.get("axis", len(entries[0].shape) - 1)
        heads, groups = self.settings.get("num_heads"), self.settings.get("num_key_value_groups")
        rule = Rule(entries[0].key, None, kind, heads, groups, axis)
        whole = derived.joined(entries, axis) if entries[1:] else entries[0]
        parts = parts_of(kind, whole.shape[axis], heads, groups)
        if (count := max(len(entries), len(self.outputs))) not in (1, len(parts)):
            raise ValueError(f"{self.fusion} has {len(parts)} parts, not {count}")
        if self.fusion != _GROUPED:
            whole = declared_fused(whole.as_one_piece() if entries[1:] else whole, rule)
            return derived.split(whole, axis, parts) if self.outputs[1:] else [whole]
        evenly = (1,) * parts[1]
        if entries[1:]:
            by_group = zip(*(derived.split(x, axis, evenly) for x in entries))
            return [derived.joined([x for group in by_group for x in group], axis)]
        if self.outputs[1:]:
            shares = (parts[0] // parts[1], 1, 1)
            by_part = zip(*(derived.split(x, axis, shares) for x in derived.split(whole, axis, evenly)))
            return [derived.joined(part, axis) for part in by_part]
        return entries


def _filled(name: str, numbers: dict[str, str]) -> str:
    return _WILDCARD.sub(lambda match: numbers.get(match[1], match[0]), name)


def applied(checkpoint: Checkpoint, statements: Sequence[str], wanted: Collection[str] = ()) -> Checkpoint:
    """A tensor that has been made into others is gone, unless it is `wanted`."""
    known: dict[str, Entry | None] = {**checkpoint.entries}  # None for one that is made of nothing
    used: set[str] = set()
    dropped: set[str] = set()
    for text in statements:
        for statement in _Statement.parsed(text).instances(known):
            names = [name.removesuffix("^T") for name in statement.inputs]
            if lacking := [name for name in names if name not in known and name != _NOTHING]:
                raise ValueError(f"aoa_config: the checkpoint has no tensor {lacking[0]!r}")
            entries = [x for name in names if (x := known.get(name)) is not None]
            if statement.outputs == [_NOTHING]:
                dropped.update(names)
            elif len(entries) < len(names):
                known |= dict.fromkeys(statement.outputs)
            else:
                with about(f"aoa_config: {text!r}"):
                    results = statement.results(entries)
                for name, x in zip(statement.outputs, results):
                    known[name] = x if x.key == name else replace(x, keys=(name,))
            used.update(names)
            used.difference_update(statement.outputs)
            dropped.difference_update(statement.outputs)
    gone = dropped | used.difference(wanted)
    kept = {key: x for key, x in known.items() if x is not None and key not in gone}
    return replace(checkpoint, entries=kept, spared={key for key, x in known.items() if x is None})
