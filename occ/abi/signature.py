"""What a compiled model takes and returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TensorSpec:
    """One input or output.

    `dtype` is ONNX's element type number; types narrower than a byte take a byte an element. A
    dimension that is a string is symbolic: inputs that share a name must agree on its size, and an
    output's string only describes how its size comes about.
    """

    name: str
    dtype: int
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Signature:
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]

    @property
    def symbols(self) -> list[str]:
        """The inputs' symbolic dimensions, in order of first appearance."""
        names = (dim for spec in self.inputs for dim in spec.shape if isinstance(dim, str))
        return list(dict.fromkeys(names))


@dataclass(frozen=True)
class MemoryPlan:
    """What the generated code needs from the runtime's context."""

    arena_bytes: int
    slots: int  # growable buffers, for tensors whose size is known only at run time
    sizes: int  # entries in the table of run-time integers; the signature's symbols come first
    weights: tuple[str, ...]  # the names of the weights, in the order of the weight section
    messages: tuple[str, ...]  # of failed checks; see `occ.ir.messages.template`
    derived_bytes: int = 0  # computed from the weights in a first run, and shared by all contexts
