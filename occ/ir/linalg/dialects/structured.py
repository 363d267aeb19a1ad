"""`linalg.generic`, and the named operations that are only a spelling of one."""

import math
from dataclasses import dataclass, replace

from torch_mlir._mlir_libs._mlirDialectsLinalg import get_indexing_maps

from occ.ir.encodings import is_nan
from occ.ir.graph import Compute
from occ.ir.index import Dim, Shape, loop_vars
from occ.ir.linalg import marks
from occ.ir.linalg.affine import apply_map, bare_loops
from occ.ir.linalg.dialects.memref import overwrite
from occ.ir.linalg.dialects.scalars import ignoring_nan
from occ.ir.linalg.reader import Reader
from occ.ir.linalg.values import Array, Buffer, Unsupported, View, as_kind, retype
from occ.ir.mlir import Operation, Value, ir, walk
from occ.ir.scalar import Const, Scalar, Tensor, apply, const, from_index, select
from occ.ir.semantics import BOOL, identity

# The combiner that each operation is, and the signedness that it needs.
_COMBINERS: dict[str, tuple[str, str | None]] = {
    "arith.addf": ("add", None),
    "arith.addi": ("add", None),
    "arith.andi": ("and", None),
    "arith.maximumf": ("max", None),
    "arith.maxnumf": ("max", None),
    "arith.maxsi": ("max", "i"),
    "arith.maxui": ("max", "u"),
    "arith.minimumf": ("min", None),
    "arith.minnumf": ("min", None),
    "arith.minsi": ("min", "i"),
    "arith.minui": ("min", "u"),
    "arith.mulf": ("mul", None),
    "arith.muli": ("mul", None),
    "arith.ori": ("or", None),
}


def read_structured(reader: Reader, op: Operation) -> list[Array] | None:
    """Each result gets a node of its own, so none may depend on another's running value."""
    maps = get_indexing_maps(op)
    if maps is None or reader.place.loops is not None:
        raise Unsupported
    nest = _Nest(reader, op, [m.value for m in maps], list(map(reader.array, op.operands)))
    outputs = range(nest.inputs, len(op.operands))
    # An unused result is left out: a maximum often comes with its position, which has no node.
    unused = {p for p, result in zip(outputs, op.results) if not any(True for _ in result.uses)}
    results = [nest.arrays[p] if p in unused else nest.read_output(p) for p in outputs]
    if len(op.results):
        return results
    if len(outputs) > 1:
        raise Unsupported
    overwrite(reader, op.operands[outputs[0]], results[0])
    return None


@dataclass
class _Nest:
    reader: Reader
    op: Operation
    maps: list[ir.AffineMap]
    arrays: list[Array]

    def __post_init__(self) -> None:
        self.block = self.op.regions[0].blocks[0]
        self.yielded = list(self.block.operations[len(self.block.operations) - 1].operands)
        self.inputs = len(self.arrays) - len(self.yielded)
        extents: dict[int, Dim] = {}
        for affine_map, array in zip(self.maps, self.arrays):
            for loop, size in zip(bare_loops(affine_map), array.shape):
                if loop is not None:
                    extents[loop] = self.reader.unify(extents.get(loop, size), size)
        self.extents = {loop: self.reader.settled(extents[loop]) for loop in sorted(extents)}

    def read_output(self, output: int) -> Array:
        reader, initial = self.reader, self.arrays[output]
        kept = self._kept_loops(output)
        reduced = [loop for loop in self.extents if loop not in kept]
        shape = tuple(1 if loop is None else self.extents[loop] for loop in kept)
        reduction = tuple(self.extents[loop] for loop in reduced)
        variables = dict(zip((*kept, *reduced), loop_vars((*shape, *reduction))))
        self._refuse_overlap(output, bool(reduced))

        # An element that changes as the loops run is read from a tensor that does not exist.
        running = {
            position: Tensor(self.arrays[position].dtype, ())
            for position in range(self.inputs, len(self.arrays))
            if reduced or self.maps[position] != self.maps[output]
        }
        first = len(reader.place.graph.nodes)
        indices = tuple(variables[loop] for loop in self.extents)
        with reader.inside(loops=(*shape, *reduction), indices=indices):
            arguments = [
                running[i][()] if i in running else reader.load(array, apply_map(m, indices))
                for i, (m, array) in enumerate(zip(self.maps, self.arrays))
            ]
            reader.read_block(self.block, arguments)

        yielded = self.yielded[output - self.inputs]
        combiner, body = self._split(yielded, output) if reduced else (None, reader.scalar(yielded))
        checked = [tensor for node in reader.place.graph.nodes[first:] for tensor in node.reads()]
        if not set(running.values()).isdisjoint([*checked, *(x.tensor for x in body.loads)]):
            raise Unsupported
        is_unsigned = marks.UNSIGNED in self.op.attributes or initial.dtype.kind == "u"
        if combiner is not None:
            body = as_kind(body, _COMBINERS[combiner][1] or ("u" if is_unsigned else "i"))
            return self._reduce(shape, body, reduction, combiner, initial)
        body = as_kind(body, "u" if is_unsigned else "i")
        if self.op.name == "linalg.fill":
            return View(body.dtype, shape, lambda _: body)
        result = self._add(shape, body)
        if isinstance(body, Const):
            reader.constants.uniform[result] = body
        return result

    def _add(
        self, shape: Shape, body: Scalar, extents: Shape = (), combiner: str | None = None
    ) -> Tensor:
        """The node that stands for the operation itself, and so has its schedule."""
        role, schedule = marks.text(self.op.attributes, marks.ROLE), marks.read_schedule(self.op)
        node = Compute(Tensor(body.dtype, shape), body, extents, combiner, schedule=schedule)
        self.reader.add(
            replace(node, role=role or "", may_round=marks.MAY_ROUND in self.op.attributes)
        )
        return node.result

    def _kept_loops(self, output: int) -> list[int | None]:
        """The loop along each axis of an output, or None for an axis that is always 0."""
        affine_map, shape = self.maps[output], self.reader.shape(self.arrays[output])
        kept = bare_loops(affine_map)
        zero = ir.AffineExpr.get_constant(0)
        for loop, result, size in zip(kept, affine_map.results, shape):
            if not (kept.count(loop) == 1 if loop is not None else result == zero and size == 1):
                raise Unsupported
        return kept

    def _refuse_overlap(self, output: int, reduces: bool) -> None:
        """A buffer that is read while it is written must be read only where it is written."""
        buffer = self.reader.item(self.op.operands[output])
        if not isinstance(buffer, Buffer):
            return
        for operand, affine_map in zip(list(self.op.operands)[:output], self.maps):
            if self.reader.item(operand) is buffer and (reduces or affine_map != self.maps[output]):
                raise Unsupported
        if any(inner.name == "memref.load" for inner in walk(self.op)):
            raise Unsupported

    def _split(self, yielded: Value, output: int) -> tuple[str, Scalar]:
        """The operation that accumulates, and what it takes in at each step."""
        if not isinstance(yielded.owner, ir.OpView | ir.Operation):
            raise Unsupported
        step, accumulator = yielded.owner.operation, self.block.arguments[output]
        operands = list(step.operands)
        if operands.count(accumulator) != 1:
            raise Unsupported
        others = [self.reader.scalar(value) for value in operands if value != accumulator]
        if step.name in ("arith.subf", "arith.subi") and operands[0] == accumulator:
            return step.name.replace("sub", "add"), _negated(others[0])
        if step.name == "math.fma" and operands[2] == accumulator:
            return "arith.addf", others[0] * others[1]
        if step.name not in _COMBINERS:
            raise Unsupported
        return step.name, others[0]

    def _reduce(
        self, shape: Shape, body: Scalar, reduction: Shape, step: str, initial: Array
    ) -> Tensor:
        reader, dtype, (combiner, kind) = self.reader, body.dtype, _COMBINERS[step]
        if dtype == BOOL and (kind == "i" or combiner == "add"):
            raise Unsupported
        neutral = const(identity(combiner, dtype), dtype)
        start = retype(self._start(initial, shape, neutral), dtype)
        skips_nan, elements = step.endswith("numf"), body
        if skips_nan:
            body = select(is_nan(body), neutral, body)
        total = self._add(shape, body, reduction, combiner)
        if isinstance(start, Const) and start.value == neutral.value:
            return total
        if not skips_nan or (isinstance(start, Const) and not math.isnan(start.value)):
            return reader.compute(shape, lambda axes: apply(combiner, start, total[axes]))
        found = reader.reduce(shape, ~is_nan(elements), reduction, "or")
        return reader.compute(
            shape, lambda i: select(found[i], ignoring_nan(combiner, start, total[i]), start)
        )

    def _start(self, initial: Array, shape: Shape, neutral: Scalar) -> Scalar:
        if isinstance(initial, View):
            return initial[loop_vars(shape)] if initial.element else neutral
        return self.reader.constants.uniform.get(initial, initial[loop_vars(shape)])


def read_index(reader: Reader, op: Operation) -> Scalar:
    return from_index(reader.place.indices[op.attributes["dim"].value])


def _negated(x: Scalar) -> Scalar:
    return x if x.dtype == BOOL else -x
