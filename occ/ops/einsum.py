"""Einsum, as contractions of two tensors at a time."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from occ.errors import OccError
from occ.ir.index import Dim, Shape, product
from occ.ir.patterns import estimate
from occ.ir.scalar import Scalar, Tensor
from occ.ops.builder import Builder, broadcast_subscripts
from occ.ops.products import widened_product

# A letter, or the place of one of the ellipsis's dimensions counted from its end.
Label = str | int
Labels = tuple[Label, ...]

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
_SEARCH_WIDTH = 8  # operands among which the next pair is chosen


@dataclass(frozen=True, eq=False)
class Labelled:
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: Labels


def einsum(build: Builder, equation: str, *inputs: Tensor) -> Tensor:
    operands, output = _parse(equation, inputs)
    sizes = _label_sizes(build, operands)

    def needed(chosen: Sequence[Labelled]) -> Labels:
        """The labels of `chosen` that the output or another operand has too."""
        own = dict.fromkeys(label for x in chosen for label in x.labels)
        others = [label for x in operands if x not in chosen for label in x.labels]
        return tuple(label for label in dict.fromkeys((*output, *others)) if label in own)

    def result_size(pair: Sequence[Labelled]) -> float:
        return estimate(product([sizes[label] for label in needed(pair)]))

    for k, x in enumerate(operands):
        if len(operands) > 1 and set(needed([x])) != set(x.labels):
            operands[k] = contract(build, [x], needed([x]), sizes)
    while len(operands) > 2:
        pair = min(itertools.combinations(operands[:_SEARCH_WIDTH], 2), key=result_size)
        joined = contract(build, pair, needed(pair), sizes)
        operands = [joined, *(x for x in operands if x not in pair)]
    return contract(build, operands, output, sizes).tensor


def _parse(equation: str, inputs: Sequence[Tensor]) -> tuple[list[Labelled], Labels]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(inputs):
        raise OccError(f"the equation has {len(terms)} terms for {len(inputs)} inputs")
    operands = []
    for term, x in zip(terms, inputs):
        labels = _labels(term, x.rank - len(term.replace(".", "")))
        if len(labels) != x.rank:
            raise OccError(f"the term {term!r} does not fit an input of rank {x.rank}")
        operands.append(Labelled(x, labels))
    used = {label for x in operands for label in x.labels}
    if not arrow:
        right = "..." + "".join(sorted(c for c in set(left) & used if left.count(c) == 1))
    output = _labels(right, sum(isinstance(label, int) for label in used))
    if len(set(output)) < len(output) or not used.issuperset(output):
        raise OccError(f"the output {right!r} repeats a letter, or has one that no input has")
    return operands, output


def _labels(term: str, spare_axes: int) -> Labels:
    if not (match := _TERM.fullmatch(term)):
        raise OccError(f"the term {term!r} is not letters with at most one ellipsis")
    return (*match[1], *(range(-spare_axes, 0) if match[2] else ()), *match[3])


def _label_sizes(build: Builder, operands: Sequence[Labelled]) -> dict[Label, Dim]:
    """An ellipsis broadcasts. A letter does too, as in NumPy, from a size that is fixed at 1."""
    sizes: dict[Label, Dim] = {}
    for x in operands:
        for axis, (label, dim) in enumerate(zip(x.labels, x.tensor.shape)):
            known = sizes.get(label, 1)
            if label in x.labels[:axis]:
                build.same(x.tensor.shape[x.labels.index(label)], dim, f"the sizes of {label}")
            elif isinstance(label, int) or 1 in (known, dim):
                (sizes[label],) = build.broadcast([known], [dim])
            else:
                sizes[label] = build.same(known, dim, f"the sizes of {label}")
    return sizes


def contract(
    build: Builder, operands: Sequence[Labelled], kept: Labels, sizes: Mapping[Label, Dim]
) -> Labelled:
    """The product of one or two operands, summed over the labels that are not kept."""
    present = dict.fromkeys(label for x in operands for label in x.labels)
    summed = [label for label in present if label not in kept]

    def term(i: Shape, k: Shape) -> Scalar:
        at = dict(zip((*kept, *summed), (*i, *k)))

        def subscript(label: Label, dim: Dim) -> Dim:
            if isinstance(label, str):
                return at[label]
            return broadcast_subscripts([dim], [at[label]], [sizes[label]])[0]

        factors = [x.tensor[list(map(subscript, x.labels, x.tensor.shape))] for x in operands]
        return factors[0] if len(factors) == 1 else widened_product(*factors)

    shape, extents = ([sizes[label] for label in labels] for labels in (kept, summed))
    return Labelled(build.reduce(shape, extents, "add", term), kept)
