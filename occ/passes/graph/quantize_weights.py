"""Rounds the large weights of products and gathers, as `--quantize` asks.

The integer kinds have a scale for each block along the sum. A weight that would lose too much is
kept wider: one that the narrow float cannot hold, and in 4 bits an output layer, an embedding, a
small one, or one with many outliers.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache

import ml_dtypes
import numpy as np

from occ.abi.element_types import BFLOAT16, FLOAT16, ElementType
from occ.ir import index
from occ.ir.conversions import Conversion, decode
from occ.ir.graph import Compute, Constant, Graph, Node
from occ.ir.patterns import estimate, factors_of, varying
from occ.ir.program import Program
from occ.ir.rewrite import transformed
from occ.ir.scalar import Load, Scalar, Tensor, cast, walk
from occ.ir.semantics import F32, I8, U16
from occ.ir.weights import MIN_NARROW_ELEMENTS, Weight
from occ.ops.builder import replaced
from occ.passes.graph._block_scales import BLOCK, quantized, relative_loss, scales_of
from occ.passes.graph._rewrites import constants, drop_unread

_FLOATS = {"f16": FLOAT16, "bf16": BFLOAT16}
_MAX_4_BIT_LOSS = 0.011  # normally distributed weights lose 0.0065
_MAX_WIDER_SHARE = 0.3  # of all the weights, that 4-bit quantisation may keep wider
_WIDER_BITS = 6
_SMALL_SHARE = 1 / 4  # of a typical matrix
_SAMPLED_ROWS = 128


@dataclass
class _Candidate:
    node: Constant
    type: ElementType | None  # if it is a narrow float already
    axis: int | None  # along which a product sums it
    is_sensitive: bool = False

    @property
    def size(self) -> int:
        return estimate(self.node.result.size)

    @property
    def block_axis(self) -> int:
        return self.node.result.rank - 1 if self.axis is None else self.axis

    def _widened(self, array: np.ndarray) -> np.ndarray:
        return array.view(self.type.numpy).astype(F32) if self.type else array

    def values(self) -> np.ndarray:
        return self._widened(self.node.weight.load())

    def is_finite(self, array: np.ndarray) -> bool:
        if self.type in _FLOATS.values():  # whose codes are in the order of their magnitudes
            array = (array & 0x7FFF).max(keepdims=True)
        return bool(np.isfinite(self._widened(array)).all())

    def blocks(self, array: np.ndarray | None = None, most_rows: int | None = None) -> np.ndarray:
        array = self.node.weight.load() if array is None else array
        rows = np.moveaxis(array, self.block_axis, -1)
        step = len(rows) // most_rows + 1 if most_rows and rows.ndim > 1 else 1
        rows = self._widened(rows[::step])
        if rest := -rows.shape[-1] % BLOCK:
            rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, rest)])
        return rows.reshape(-1, BLOCK)


def _read_by(x: Scalar) -> tuple[Load, ElementType | None] | None:
    """The load of which `x` is the real value, and the narrow type that it is stored in."""
    if isinstance(x, Conversion) and x.op == "decode" and isinstance(x.args[0], Load):
        return x.args[0], x.type
    return (x, None) if isinstance(x, Load) and x.dtype == F32 else None


def _summed_axis(load: Load, node: Compute) -> int | None:
    loops = varying(node.reduction_axes)
    axes = [axis for axis, x in enumerate(load.indices) if not index.leaves(x).isdisjoint(loops)]
    return max(axes, key=lambda axis: estimate(load.tensor.shape[axis]), default=None)


def _candidates(graph: Graph) -> dict[Tensor, _Candidate]:
    stored = {node.result: node for node in graph.walk() if isinstance(node, Constant)}
    found: dict[Tensor, _Candidate] = {}
    feeding: set[Tensor] = set()  # what a product of weights is still to read
    for node in reversed(list(graph.walk())):
        is_last = feeding.isdisjoint(node.results)
        feeding.update(() if is_last else node.reads())
        if not isinstance(node, Compute):
            continue
        factors = factors_of(node.body, node.combiner)
        for load, type in filter(None, map(_read_by, factors or walk(node.body))):
            if load.tensor not in stored or estimate(load.tensor.size) < MIN_NARROW_ELEMENTS:
                continue
            axis = _summed_axis(load, node) if factors else None
            if axis is not None or (load.children and load.tensor.rank > 1):
                candidate = found.setdefault(
                    load.tensor, _Candidate(stored[load.tensor], type, axis)
                )
                candidate.axis = candidate.axis if axis is None else axis
                candidate.is_sensitive |= is_last or axis is None
                feeding.update(node.reads() if factors else ())
    return found


Stored = tuple[list[Constant], Callable[[Load], Scalar]]  # and the value for each load of the old


def _constant(
    like: _Candidate,
    suffix: str,
    dtype: np.dtype,
    shape: tuple[int, ...],
    load: Callable[[], np.ndarray],
) -> Constant:
    weight = Weight(like.node.weight.name + suffix, dtype, shape, load)
    return Constant(Tensor(dtype, shape), weight, sources=like.node.sources)


def _as_floats(candidate: _Candidate, type: ElementType) -> Stored | None:
    if candidate.type:
        return None
    values, limits = candidate.values(), ml_dtypes.finfo(type.numpy)
    largest = max(values.max(), -values.min())
    if not np.isfinite(largest):  # which may be a mask's, and is held as it is
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    if largest > float(limits.max) or 0 < largest < 16 * float(limits.smallest_normal):
        return None

    def load() -> np.ndarray:
        with np.errstate(all="ignore"):
            return candidate.values().astype(type.numpy).view(U16)

    codes = _constant(candidate, "", U16, candidate.node.weight.shape, load)
    return [codes], lambda load: decode(codes.result[load.indices], type)


def _as_blocks(candidate: _Candidate, bits: int) -> Stored:
    """The summed axis comes last, in the codes and in the scales."""
    axis, old = candidate.block_axis, candidate.node.weight.shape
    rows, length = old[:axis] + old[axis + 1 :], old[axis]
    searched = cache(lambda: scales_of(candidate.blocks(), bits))

    def load_codes() -> np.ndarray:
        return quantized(candidate.blocks(), searched(), bits).reshape(*rows, -1)[..., :length]

    codes = _constant(candidate, "", I8, (*rows, length), load_codes)
    limits = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
    codes = replace(codes, weight=replace(codes.weight, limits=lambda: limits))
    shape = (*rows, -(-length // BLOCK))
    scales = _constant(
        candidate, "_scales", U16, shape, lambda: searched().view(U16).reshape(shape)
    )

    def value(load: Load) -> Scalar:
        row, step = replaced(load.indices, axis), load.indices[axis]
        scale = decode(scales.result[(*row, step // BLOCK)], BFLOAT16)
        return cast(codes.result[(*row, step)], F32) * scale

    return [codes, scales], value


def _typical_size(candidates: Iterable[_Candidate]) -> int:
    """That of the tensor which holds the median weight, embeddings and output layers apart."""
    sizes = np.sort([x.size for x in candidates if not x.is_sensitive] or [0])
    return int(sizes[np.searchsorted(sizes.cumsum(), sizes.sum() / 2)])


def _in_integers(candidates: dict[Tensor, _Candidate], bits: int) -> dict[Tensor, Stored | None]:
    """A small matrix adds as much error to the result as a large one, and costs less to spare."""
    room = _MAX_WIDER_SHARE * sum(candidate.size for candidate in candidates.values())
    small, result = _SMALL_SHARE * _typical_size(candidates.values()), dict[Tensor, Stored | None]()
    for tensor, candidate in sorted(candidates.items(), key=lambda item: not item[1].is_sensitive):
        is_short = candidate.node.weight.shape[candidate.block_axis] < BLOCK // 2
        if candidate.type and candidate.type.bits <= bits:
            continue
        if is_short or not candidate.is_finite(array := candidate.node.weight.load()):
            result[tensor] = _as_floats(candidate, FLOAT16)
        elif (
            bits == 4
            and candidate.size <= room
            and (
                candidate.is_sensitive
                or candidate.size < small
                or relative_loss(candidate.blocks(array, _SAMPLED_ROWS), 4) > _MAX_4_BIT_LOSS
            )
        ):
            room -= candidate.size
            result[tensor] = _as_blocks(candidate, _WIDER_BITS)
        else:
            result[tensor] = _as_blocks(candidate, bits)
    return result


def _replace(graph: Graph, stored: dict[Tensor, Stored]) -> None:
    def new_value(x: Scalar) -> Scalar | None:
        load = read[0] if (read := _read_by(x)) else None
        return stored[load.tensor][1](load) if load is not None and load.tensor in stored else None

    def rewritten(node: Node) -> list[Node]:
        if isinstance(node, Constant) and node.result in stored:
            return [node, *stored[node.result][0]]
        return [
            node.rewritten(lambda x: transformed(x, new_value))
            if isinstance(node, Compute)
            else node
        ]

    for scope in reversed(graph.scopes()):
        scope.nodes = [new for node in scope.nodes for new in rewritten(node)]
        drop_unread(scope)


def _quantize(program: Program, kind: str) -> None:
    graph = program.graph
    before, candidates = sum(x.nbytes for x in set(constants(graph).values())), _candidates(graph)
    if kind in _FLOATS:
        stored = {t: _as_floats(x, _FLOATS[kind]) for t, x in candidates.items()}
    else:
        stored = _in_integers(candidates, int(kind.removeprefix("int")))
    if changed := {tensor: new for tensor, new in stored.items() if new}:
        _replace(graph, changed)
        program.bytes_before_quantizing = before
        program.honoured.add("quantize")


def run(program: Program) -> None:
    if program.quantize:
        _quantize(program, program.quantize)
