"""What a compiled model says about itself: the JSON that its `_signature` function returns."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from occ.abi import binary
from occ.abi.element_types import element_type
from occ.abi.signature import Signature, TensorSpec
from occ.errors import OccError

ABI_VERSION = 1


@dataclass(frozen=True)
class Metadata:
    name: str  # the prefix of the C symbols
    target: str  # or several, joined by commas
    signature: Signature
    is_seeded: bool = False  # each context counts its runs, to draw a sequence of random numbers

    def to_json(self) -> str:
        def describe(spec: TensorSpec) -> dict[str, Any]:
            return {
                "name": spec.name,
                "dtype": int(spec.dtype),
                "type": element_type(spec.dtype).name,
                "shape": [dim if isinstance(dim, str) else int(dim) for dim in spec.shape],
            }

        return json.dumps(
            {
                "abi_version": ABI_VERSION,
                "name": self.name,
                "target": self.target,
                "inputs": [describe(spec) for spec in self.signature.inputs],
                "outputs": [describe(spec) for spec in self.signature.outputs],
            }
            | ({"seeded": True} if self.is_seeded else {})
        )

    @staticmethod
    def of(fields: dict[str, Any]) -> "Metadata":
        inputs, outputs = (
            tuple(TensorSpec(t["name"], t["dtype"], tuple(t["shape"])) for t in fields[role])
            for role in ("inputs", "outputs")
        )
        signature = Signature(inputs, outputs)
        return Metadata(fields["name"], fields["target"], signature, fields.get("seeded", False))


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
