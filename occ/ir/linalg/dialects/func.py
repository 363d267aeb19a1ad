"""Calls and assertions."""

from collections.abc import Sequence
from dataclasses import replace

from occ.ir.graph import Compute, Draw, Kernel, Node, Prediction
from occ.ir.linalg import marks
from occ.ir.linalg.foreign import read_foreign_call
from occ.ir.linalg.reader import OpReader, Reader
from occ.ir.linalg.values import Item, Unsupported, View
from occ.ir.mlir import Operation
from occ.ir.scalar import Tensor, from_index
from occ.ir.semantics import I16
from occ.targets.neural_engine import MAX_RANK


def _read_call(reader: Reader, op: Operation) -> Sequence[Item]:
    """Reads the function afresh, on the caller's tensors."""
    place, name = reader.place, op.attributes["callee"].value
    function = reader.constants.symbols[name].operation
    blocks, arguments = function.regions[0].blocks, list(map(reader.item, op.operands))
    if (kind := marks.text(function.attributes, marks.DRAW)) is not None:
        return [_read_draw(reader, op, kind == "seeded")]
    if marks.CORE_ML in function.attributes and place.loops is None:
        return _read_prediction(reader, op, arguments)
    if not len(blocks):
        raise reader.error(f"@{name} is declared but not defined")
    if marks.FOREIGN in function.attributes and place.loops is None:
        return read_foreign_call(reader, function, arguments)
    if len(blocks) > 1 or name in place.callers:
        raise Unsupported
    is_kernel, nodes = marks.KERNEL in function.attributes, place.graph.nodes
    if is_kernel:
        arguments = [reader.tensor(a) if isinstance(a, View) else a for a in arguments]
    first = len(nodes)
    with reader.inside(callers=(*place.callers, name), trusted=place.trusted or is_kernel):
        results = reader.read_block(blocks[0], arguments)
    if is_kernel:
        results = [reader.tensor(r) if isinstance(r, View) else r for r in results]
        name = marks.text(function.attributes, marks.KERNEL) or name
        kernel = Kernel(name, (), sources=reader.sources(), schedule=marks.read_schedule(function))
        nodes[first:] = _group(kernel, nodes[first:], results)
    return results


def _read_draw(reader: Reader, op: Operation, is_seeded: bool) -> Item:
    if reader.place.loops is not None:
        raise Unsupported
    symbol = reader.new_symbol(marks.text(op.attributes, marks.SIZE), signed=True)
    reader.add(Draw(symbol, is_seeded))
    return from_index(symbol)


def _read_prediction(reader: Reader, op: Operation, arguments: Sequence[Item]) -> Sequence[Item]:
    tensors, types = (
        tuple(map(reader.tensor, arguments)),
        [x.type for x in (*op.operands, *op.results)],
    )
    widths = [8] * 3 + [16] * (len(types) - 3)
    if [str(x.element_type) for x in types] != [f"i{width}" for width in widths] or not all(
        x.has_static_shape and x.rank <= MAX_RANK for x in types
    ):
        raise reader.error("a Core ML program takes three files, and then tensors of float16 bits")
    outputs = tuple(Tensor(I16, tuple(result.type.shape)) for result in op.results)
    reader.add(Prediction(outputs, (), tensors))
    return outputs


def _group(kernel: Kernel, nodes: list[Node], results: Sequence[Item]) -> list[Node]:
    """Makes one kernel of the nodes, unless an edit has given them a form that no kernel has."""
    nodes = [replace(node, sources=kernel.sources) for node in nodes]
    stages = tuple(node for node in nodes if isinstance(node, Compute))
    others = [node for node in nodes if not isinstance(node, Compute)]
    own = {stage.result for stage in stages}
    if not stages or list(results) != [stages[-1].result]:
        return nodes
    if any(tensor in own for node in others for tensor in node.reads()):
        return nodes
    return [*others, replace(kernel, stages=stages)]


def _read_assert(reader: Reader, op: Operation) -> None:
    message = op.attributes["msg"].value
    values = reader.place.shown[: min(message.count("{}"), 2)]
    reader.update(shown=())
    reader.check(reader.scalar(op.operands[0]), message, values)


READERS: dict[str, OpReader] = {"func.call": _read_call, "cf.assert": _read_assert}
