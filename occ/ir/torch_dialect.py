"""The `torch` dialect: its types, and torch-mlir's own lowering of it."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from torch_mlir._mlir_libs import _torchMlir

from occ.ir.mlir import Type, ir

_TENSOR = re.compile(r"!torch\.vtensor<\[([\d,?]*)\],(\w+|complex<\w+>)>")
_TO_LINALG = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)


@dataclass(frozen=True)
class TensorType:
    """A `!torch.vtensor`. None is a size that is known only at run time."""

    shape: tuple[int | None, ...]
    element: str

    @staticmethod
    def of(type_: Type) -> "TensorType | None":
        """None unless it is a dense value tensor with a rank and an element type."""
        if not (parts := _TENSOR.fullmatch(str(type_))):
            return None
        sizes = filter(None, parts[1].split(","))
        return TensorType(tuple(None if size == "?" else int(size) for size in sizes), parts[2])

    def __str__(self) -> str:
        sizes = ",".join("?" if size is None else str(size) for size in self.shape)
        return f"!torch.vtensor<[{sizes}],{self.element}>"


def register(context: ir.Context) -> None:
    _torchMlir.register_dialect(context)


def to_linalg(text: str) -> str | None:
    """None if it fails. The passes abort on some operands, so they run in their own process."""
    tool = Path(_torchMlir.__file__).with_name("torch-mlir-opt")
    command = [str(tool), f"-pass-pipeline={_TO_LINALG}"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    return None if done.returncode else done.stdout
