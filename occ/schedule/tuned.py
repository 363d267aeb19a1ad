"""Schedules that were found by timing, and the file that keeps them."""

import hashlib
import json
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from occ.errors import OccError
from occ.ir.graph import Compute, Kernel, Schedule, Update
from occ.ir.outline import outline
from occ.ir.scalar import Load, Op, Scalar, Tensor, walk

VERSION = 1


@dataclass(frozen=True)
class Tuned:
    """The fields that differ from the cost model's: the kernel's own, and then each stage's."""

    about: str
    changes: Sequence[Schedule]


@dataclass(frozen=True)
class Tuning:
    target: str
    kernels: Mapping[str, Tuned] = field(default_factory=dict)  # by their digests
    path: Path | None = None

    def text(self) -> str:
        lines = [
            "# Written by `occ tune`.",
            f"version = {VERSION}",
            f"target = {_toml(self.target)}",
        ]
        for digest, kernel in sorted(self.kernels.items(), key=lambda item: item[1].about):
            fields = {"digest": digest, "about": kernel.about, "changes": kernel.changes}
            lines += ["", "[[kernel]]", *(f"{key} = {_toml(x)}" for key, x in fields.items())]
        return "\n".join([*lines, ""])


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key} = {_toml(x)}" for key, x in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value)


def read_tuning(path: Path) -> Tuning:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise OccError(f"{path}: cannot read the tuning file: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise OccError(f"{path}: not a tuning file: {error}", "occ tune") from None
    if isinstance(version := table.get("version"), int) and version > VERSION:
        raise OccError(
            f"{path}: tuning format {version} needs a newer occ; this one reads {VERSION}"
        )
    match {"kernel": []} | table:
        case {"version": 1, "target": str(target), "kernel": list(kernels)}:
            return Tuning(target, dict(_entry(path, each) for each in kernels), path)
    raise OccError(f"{path}: not a tuning file: it needs a version and a target", "occ tune")


def _entry(path: Path, table: Any) -> tuple[str, Tuned]:
    match table:
        case {"digest": str(digest), "about": str(about), "changes": list(changes)} if all(
            isinstance(x, dict) for x in changes
        ):
            frozen = [
                {k: tuple(x) if isinstance(x, list) else x for k, x in c.items()} for c in changes
            ]
            return digest, Tuned(about, frozen)
    raise OccError(f"{path}: each [[kernel]] needs a digest, an about and a list of changes")


def digest_of(node: Kernel | Compute | Update) -> str:
    """Of what it computes, and how its operands lie. It is taken before any schedule is chosen."""
    parts = outline(node).key
    numbers = {x: k for k, x in enumerate(walk(*(x for x in parts if isinstance(x, Scalar))))}
    tensors = {x: k for k, x in enumerate(x for x in parts if isinstance(x, Tensor))}

    def spelt(x: Scalar) -> tuple:
        if isinstance(x, Op):
            return x.op, x.dtype.name, [numbers[arg] for arg in x.args]
        # A constant's value comes from the weights, and no schedule depends on it.
        return x.dtype.name, tensors[x.tensor] if isinstance(x, Load) else None, x.indices

    others = [(x.dtype.name, x.shape) if isinstance(x, Tensor) else x for x in parts]
    text = repr([*(x for x in others if not isinstance(x, Scalar)), *map(spelt, numbers)])
    return hashlib.sha256(text.encode()).hexdigest()[:16]
