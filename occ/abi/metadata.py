"""What a compiled model says about itself: the JSON that its `_signature` function returns."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from occ.abi import binary
from occ.abi.element_types import element_type
from occ.abi.signature import MAIN_ENTRY, Signature, TensorSpec
from occ.errors import OccError

ABI_VERSION = 2  # which adds state, entries and written inputs; a library with none of them has 1
GENERATION_VERSION = 1


@dataclass(frozen=True)
class Placement:
    """How a model's nodes are shared between one of a Mac's devices and its CPU."""

    calls: int  # launches, or subgraphs
    nodes: Sequence[str]  # that the device has a part in
    on_cpu: Sequence[Sequence[str]]  # and why

    def fields(self) -> dict[str, Any]:
        return {"calls": self.calls, "nodes": self.nodes, "on_cpu": _reasons(self.on_cpu)}

    @staticmethod
    def of(fields: dict[str, Any]) -> "Placement":
        return Placement(fields["calls"], fields["nodes"], _pairs(fields["on_cpu"]))


def _reasons(on_cpu: Sequence[Sequence[str]]) -> list[dict[str, str]]:
    return [{"node": node, "why": why} for node, why in on_cpu]


def _pairs(reasons: Sequence[dict[str, str]]) -> list[tuple[str, str]]:
    return [(each["node"], each["why"]) for each in reasons]


@dataclass(frozen=True)
class Metadata:
    name: str  # the prefix of the C symbols
    target: str  # or several, joined by commas
    entries: Mapping[str, Signature]
    state: tuple[TensorSpec, ...] = ()  # as it is stored
    is_seeded: bool = False  # each context counts its runs, to draw a sequence of random numbers
    generates: bool = False  # it has the function `generation`
    driver: str | None = None  # of the GPU that a model runs on
    on_cpu: Sequence[Sequence[str]] = ()  # the nodes that it leaves to the CPU, and why
    precision: str | None = None  # as it was asked for
    quantize: str | None = None
    devices: Mapping[str, Placement] = field(default_factory=dict)  # a Mac's, each with a `run`
    has_cpu: bool = True  # or else `run` is that of the only device

    @staticmethod
    def describing(name: str, target: str, whole: Signature) -> "Metadata":
        state = tuple(whole.inputs[k] for k in whole.state_inputs)
        return Metadata(name, target, whole.by_entry(), state)

    @property
    def signature(self) -> Signature:
        return next(iter(self.entries.values()))

    @property
    def has_entries(self) -> bool:
        """Whether the library has `call`, `reset` and `rewind`."""
        return bool(self.state) or list(self.entries) != [MAIN_ENTRY]

    def on(self, device: str) -> "Metadata":
        """As one who runs the model on that device sees it."""
        if not self.devices:
            return self
        targets = [x for x in self.target.split(",") if (x.partition(":")[2] or "cpu") == device]
        return replace(
            self, target=",".join(targets), driver="Metal" if device == "metal" else None
        )

    def fields(self) -> dict[str, Any]:
        is_plain = not (self.has_entries or self.signature.written)
        fields = {"abi_version": 1 if is_plain else ABI_VERSION, "name": self.name}
        fields |= {"target": self.target, **_tensors(self.signature)}
        if self.has_entries:
            fields["entries"] = [{"name": name, **_tensors(x)} for name, x in self.entries.items()]
            fields["state"] = list(map(_tensor, self.state))
        if self.driver:
            fields["driver"] = self.driver
            fields["on_cpu"] = _reasons(self.on_cpu)
        if self.devices:
            fields["devices"] = {name: x.fields() for name, x in self.devices.items()}
            fields["has_cpu"] = self.has_cpu
        optional: dict[str, Any] = {"seeded": self.is_seeded, "generates": self.generates}
        optional |= {"precision": self.precision, "quantize": self.quantize}
        return fields | {name: value for name, value in optional.items() if value}

    @staticmethod
    def of(fields: dict[str, Any]) -> "Metadata":
        def specs(tensors: Sequence[dict[str, Any]]) -> tuple[TensorSpec, ...]:
            return tuple(
                TensorSpec(t["name"], t["dtype"], tuple(t["shape"]), tuple(t.get("labels", ())))
                for t in tensors
            )

        entries = {
            entry["name"]: Signature(
                specs(entry["inputs"]),
                specs(entry["outputs"]),
                written=tuple(k for k, t in enumerate(entry["inputs"]) if t.get("written")),
            )
            for entry in fields.get("entries") or [fields | {"name": MAIN_ENTRY}]
        }
        is_seeded, generates = (fields.get(name, False) for name in ("seeded", "generates"))
        on_cpu = _pairs(fields.get("on_cpu", ()))
        state = specs(fields.get("state", ()))
        return Metadata(
            fields["name"],
            fields["target"],
            entries,
            state,
            is_seeded,
            generates,
            fields.get("driver"),
            on_cpu,
            fields.get("precision"),
            fields.get("quantize"),
            {name: Placement.of(x) for name, x in fields.get("devices", {}).items()},
            fields.get("has_cpu", True),
        )


def _tensor(spec: TensorSpec) -> dict[str, Any]:
    return {
        "name": spec.name,
        "dtype": int(spec.dtype),
        "type": element_type(spec.dtype).name,
        "shape": [dim if isinstance(dim, str) else int(dim) for dim in spec.shape],
    } | ({"labels": list(spec.labels)} if spec.labels else {})


def _tensors(signature: Signature) -> dict[str, Any]:
    inputs = list(map(_tensor, signature.inputs))
    for position in signature.written:
        inputs[position]["written"] = True
    return {"inputs": inputs, "outputs": list(map(_tensor, signature.outputs))}


def describe_shape(shape: Sequence[int | str]) -> str:
    return " x ".join(map(str, shape)) or "a scalar"


def read_signature(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The parsed signature JSON of a library or object for any target, without loading it.

    The file's own `arch` and `os` are added to it.
    """
    try:
        with open(path, "rb") as file:
            found = binary.parse(file)
            text = found and found.section(binary.SIGNATURE_SECTIONS[found.os])
    except OSError as error:
        raise OccError(f"{path}: cannot read the library: {error.strerror}") from None
    except binary.TruncatedError:
        raise OccError(f"{path}: the library is truncated", "copy or compile it again") from None
    if not found or not text:
        raise OccError(f"{path}: not a library that occ compiled", "occ compile MODEL")
    if b"\0" in text.rstrip(b"\0"):
        raise OccError(f"{path}: the library holds several models", "a library for each")

    try:
        fields = json.loads(text.rstrip(b"\0"))
        if fields["abi_version"] > ABI_VERSION:
            raise OccError(
                f"{path}: the library has ABI version {fields['abi_version']}, "
                f"and this occ reads up to {ABI_VERSION}",
                "upgrade occ",
            )
        Metadata.of(fields)
    except (ValueError, KeyError, TypeError):
        raise OccError(f"{path}: the library's signature is damaged") from None
    return fields | {"arch": found.arch, "os": found.os}
