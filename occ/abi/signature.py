"""What a compiled model takes and returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MAIN_ENTRY = "main"  # of a model that names none
STARTER = ""  # the entry that gives the state its first values, which the runtime calls itself
NO_AXIS = -1


@dataclass(frozen=True)
class TensorSpec:
    """One input or output.

    `dtype` is ONNX's element type number; types narrower than a byte take a byte an element. A
    dimension that is a string is symbolic: inputs that share a name must agree on its size, and an
    output's string only describes how its size comes about.

    A classifier's `labels` name the columns of its scores, or the values of an integer output.
    """

    name: str
    dtype: int
    shape: tuple[int | str, ...]
    labels: tuple[int | str, ...] = ()


@dataclass(frozen=True)
class StateSpec:
    axis: int = NO_AXIS  # along which it only grows, so that rewinding may shorten it
    keeps_past: bool = False  # whether a run stores only past the length that it had


@dataclass(frozen=True)
class EntrySpec:
    name: str
    inputs: int
    outputs: int


@dataclass(frozen=True)
class Signature:
    """All the tensors at the edges of a graph. A caller sees only those of one entry.

    The inputs are each entry's in turn, then the state, then the number of the entry to run if
    there are `entries`. The outputs are each entry's, then the new values of the `written` inputs,
    then those of the state.
    """

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    state: tuple[StateSpec, ...] = ()
    entries: tuple[EntrySpec, ...] = ()
    written: tuple[int, ...] = ()  # the positions of the inputs that a run changes for its caller

    @property
    def state_inputs(self) -> range:
        end = len(self.inputs) - bool(self.entries)
        return range(end - len(self.state), end)

    @property
    def state_outputs(self) -> range:
        return range(len(self.outputs) - len(self.state), len(self.outputs))

    @property
    def written_outputs(self) -> range:
        return range(self.state_outputs.start - len(self.written), self.state_outputs.start)

    def entry_ranges(self) -> dict[str, tuple[range, range]]:
        """The positions of each entry's inputs and outputs."""
        only = EntrySpec(MAIN_ENTRY, self.state_inputs.start, self.written_outputs.start)
        ranges, inputs, outputs = {}, range(0), range(0)
        for entry in self.entries or [only]:
            inputs = range(inputs.stop, inputs.stop + entry.inputs)
            outputs = range(outputs.stop, outputs.stop + entry.outputs)
            ranges[entry.name] = inputs, outputs
        return ranges

    def by_entry(self) -> dict[str, "Signature"]:
        """What the caller of each entry sees."""
        return {
            name: Signature(
                self.inputs[inputs.start : inputs.stop],
                self.outputs[outputs.start : outputs.stop],
                written=tuple(k - inputs.start for k in self.written if k in inputs),
            )
            for name, (inputs, outputs) in self.entry_ranges().items()
            if name != STARTER
        }

    @property
    def symbols(self) -> list[str]:
        """The inputs' symbolic dimensions, in order of first appearance."""
        names = (dim for spec in self.inputs for dim in spec.shape if isinstance(dim, str))
        return list(dict.fromkeys(names))

    def sizes_in(self, inputs: Mapping[str, Any]) -> list[int]:
        """Those of the symbols, in arrays that fit."""
        given = (zip(x.shape, inputs[x.name].shape) for x in self.inputs if x.name in inputs)
        sizes = {dim: size for pairs in given for dim, size in pairs}
        return [sizes[name] for name in self.symbols if name in sizes]


@dataclass(frozen=True)
class MemoryPlan:
    """What the generated code needs from the runtime's context."""

    arena_bytes: int
    slots: int  # growable buffers, for tensors whose size is known only at run time
    sizes: int  # entries in the table of run-time integers; the signature's symbols come first
    weights: tuple[str, ...]  # the names of the weights, in the order of the weight section
    messages: tuple[str, ...]  # of failed checks; see `occ.ir.messages.template`
    derived_bytes: int = 0  # computed from the weights in a first run, and shared by all contexts
    launches: tuple[tuple[str, tuple[str, ...], str], ...] = ()  # on a GPU: kernel, sources, loops
    on_cpu: tuple[tuple[str, str], ...] = ()  # the nodes that a GPU leaves to the CPU, and why
