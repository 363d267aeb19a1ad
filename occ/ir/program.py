"""A model on its way through a pipeline."""

import re
from dataclasses import dataclass, field, fields, replace
from typing import Any

from occ.abi.signature import MemoryPlan, Signature
from occ.ir import mlir
from occ.ir.graph import Graph
from occ.ir.weights import Weight
from occ.targets import TargetArch

MODEL, GPU_PROGRAM = "model", "gpu-program"  # the kinds of program, as pipeline files name them
GPU_MARK = "occ.gpu_program"  # on a GPU program's module; holds the stem of its file's name
GENERATION = "occ generation"  # in a dump's weights file; no global can have this name


@dataclass
class Program:
    """The code is held as a graph or as MLIR, and changes form only when the other is asked for.

    `weights` holds the arrays of the globals that the MLIR names; a graph's constants hold their
    own. `plan` is set once the graph has been lowered to buffers, after which there is only MLIR.
    """

    code: Graph | mlir.Module
    signature: Signature
    target: TargetArch
    weights: dict[str, Weight] = field(default_factory=dict)
    plan: MemoryPlan | None = None
    precision: str | None = None  # of products' operands, if the user has asked for one
    kernels: int = 0  # distinct kernel functions, once lowered
    # In a profiling build, which adds an output of counters: each row's kernel, sources and loops.
    sites: list[tuple[str, tuple[str, ...], str]] | None = None
    quantize: str | None = None  # what the user has asked to have the weights rounded to
    honoured: set[str] = field(default_factory=set)  # the options that a pass has acted on
    bytes_before_quantizing: int | None = None  # of the weights, if any have been rounded
    generation: Weight | None = None  # the bytes of a language model's `Artifact.generation`
    on_cpu: tuple[tuple[str, str], ...] = ()  # what the Neural Engine leaves to the CPU, and why
    tuning: Any = None  # an `occ.schedule.tuned.Tuning`
    notes: list[str] = field(default_factory=list)  # for the user, from the passes
    _snapshot: tuple[mlir.Module, dict[str, Weight]] | None = field(default=None, init=False)

    @property
    def kind(self) -> str:
        is_marked = not isinstance(self.code, Graph) and GPU_MARK in self.code.operation.attributes
        return GPU_PROGRAM if is_marked else MODEL

    @property
    def dump_prefix(self) -> str:
        """A GPU program's dumps are named after its file, as aircc's are."""
        if self.kind == MODEL:
            return "" if self.target.device == "cpu" else f"{self.target.device}_"
        stem = getattr(self.module.operation.attributes[GPU_MARK], "value", "gpu")
        return re.sub(r"[/\0]", "_", f"{stem}_")

    @property
    def graph(self) -> Graph:
        """The graph, to be changed in place."""
        self._snapshot = None
        if not isinstance(self.code, Graph):
            from occ.ir.linalg import read_graph

            self.code = read_graph(self.code, self.signature, self.weights)
        return self.code

    @property
    def module(self) -> mlir.Module:
        """The MLIR, to be changed in place."""
        self.code, self.weights = self.snapshot()
        return self.code

    def copy_for(self, target: TargetArch) -> "Program":
        """Of a model that is still a graph."""
        kept = {x.name: getattr(self, x.name) for x in fields(Program) if x.init}
        return replace(
            Program(**kept), code=self.graph.copy(), target=target, honoured=set(), notes=[]
        )

    def stored_arrays(self) -> dict[str, Weight]:
        """What a dump keeps beside its text."""
        return self.snapshot()[1] | ({GENERATION: self.generation} if self.generation else {})

    def snapshot(self) -> tuple[mlir.Module, dict[str, Weight]]:
        """The MLIR and its weights, only to be read: a graph stays a graph."""
        if not isinstance(self.code, Graph):
            return self.code, self.weights
        from occ.ir.linalg import write_graph

        self._snapshot = self._snapshot or write_graph(self.code, self.signature)
        return self._snapshot
