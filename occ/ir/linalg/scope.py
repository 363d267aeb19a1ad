"""Writes sizes and payloads into a block, each value once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from occ.ir import arith, index, mlir
from occ.ir.conversions import Conversion
from occ.ir.index import Binary, Dim, Expr, Lookup, Symbol, Var
from occ.ir.linalg import marks
from occ.ir.mlir import Block, Operation, Value, ir
from occ.ir.scalar import Const, IndexValue, Load, Op, Scalar, Tensor, walk

_BINARY = {"floordiv": "arith.floordivsi", "min": "arith.minsi", "max": "arith.maxsi"}


class Scope:
    """The values that a block can see. Writing happens at the current insertion point.

    Numbers go to the top of the function. What depends only on symbols is kept out of payloads.
    """

    def __init__(self, block: Block, parent: Scope | None = None, payload: bool = False) -> None:
        self.block, self._parent, self._is_payload = block, parent, payload
        self._root: Scope = parent._root if parent else self
        self._values: dict[Tensor | Scalar | Dim, Value] = {}

    def bind(self, key: Tensor | Scalar | Dim, value: Value) -> None:
        self._values[key] = value

    def tensor(self, tensor: Tensor) -> Value:
        if (value := self._find(tensor)) is None:
            raise ValueError(f"a {tensor.dtype}{list(tensor.shape)} is read before it is defined")
        return value

    def bind_tensors(
        self, tensors: Sequence[Tensor], values: Sequence[Value], symbols: Sequence[Symbol] = ()
    ) -> None:
        """Also gives each of `symbols` the size of the first dimension that it stands for."""
        unbound = set(symbols)
        for tensor, value in zip(tensors, values, strict=True):
            self.bind(tensor, value)
            for axis, dim in enumerate(tensor.shape):
                if isinstance(dim, Symbol) and dim in unbound:
                    unbound.remove(dim)
                    self.bind(dim, _index_op("tensor.dim", value, self.dim(axis)))

    @contextmanager
    def nested(
        self, op: Operation, types: Sequence[mlir.Type] = (), region: int = 0, payload: bool = False
    ) -> Iterator[Scope]:
        block = mlir.add_block(op, types, region)
        with ir.InsertionPoint(block):
            yield Scope(block, self, payload)

    def dim(self, x: Dim) -> Value:
        if (value := self._find(x)) is not None:
            return value
        if not isinstance(x, Expr):
            with ir.InsertionPoint.at_block_begin(self._root.block):
                value = self._root._values[x] = arith.index_constant(x)
        elif self._is_payload and self._parent and (index.is_size(x) or self._is_branch_index(x)):
            with ir.InsertionPoint(self.block.owner):
                value = self._parent.dim(x)
        else:
            value = self._values[x] = self._write_dim(x)
        return value

    def _is_branch_index(self, x: Expr) -> bool:
        """A `linalg.index` must stand directly in its operation, not in a branch of the payload."""
        return isinstance(x, Var) and self.block.owner.operation.name == "scf.if"

    def scalar(self, root: Scalar) -> Value:
        for x in walk(root, branches=False):
            if self._find(x) is None:
                owner = self._root if isinstance(x, Const) else self
                owner.bind(x, self._write_scalar(x))
        return self._find(root)

    def _find(self, key: Tensor | Scalar | Dim) -> Any:
        scope: Scope | None = self
        while scope and key not in scope._values:
            scope = scope._parent
        return scope._values[key] if scope else None

    def _write_dim(self, x: Expr) -> Value:
        if isinstance(x, Var):
            return mlir.value("linalg.index", [], ir.IndexType.get(), dim=mlir.i64_attr(x.position))
        if isinstance(x, Lookup):
            return _index_op("arith.index_cast", self.scalar(x.value))
        if isinstance(x, Symbol):
            raise ValueError(f"the symbol {x} is read before it is defined")
        if isinstance(x, Binary):
            value = _index_op(_BINARY[x.op], self.dim(x.left), self.dim(x.right))
            if x.op == "floordiv" and not index.is_nonnegative(x.right):
                marks.flag(value.owner, marks.POSITIVE)
            return value
        if len(x.terms) == 1:
            ((atoms, factor),) = x.terms
            factors = [*map(self.dim, atoms), *([] if factor == 1 else [self.dim(factor)])]
            return reduce(lambda a, b: _index_op("arith.muli", a, b), factors)
        first, *others = sorted(x.terms, key=lambda term: term[1] < 0)
        value = self.dim(index.product([*first[0], first[1]]))
        for atoms, factor in others:
            term = self.dim(index.product([*atoms, abs(factor)]))
            value = _index_op("arith.addi" if factor > 0 else "arith.subi", value, term)
        return value

    def _write_scalar(self, x: Scalar) -> Value:
        element = mlir.element_type(x.dtype)
        if isinstance(x, Const):
            with ir.InsertionPoint.at_block_begin(self._root.block):
                return arith.constant(x.value)
        if isinstance(x, IndexValue):
            return mlir.value("arith.index_cast", [self.dim(x.indices[0])], element)
        if isinstance(x, Load):
            subscripts = map(self.dim, x.indices)
            return mlir.value("tensor.extract", [self.tensor(x.tensor), *subscripts], element)
        if isinstance(x, Conversion):
            return _write_conversion(x, self._find(x.args[0]))
        assert isinstance(x, Op)
        if x.op != "when":
            return arith.operation(x.op, x.args[-1].dtype, x.dtype, list(map(self._find, x.args)))
        branch = mlir.create("scf.if", [self._find(x.args[0])], [element], regions=2)
        for region, side in enumerate(x.args[1:]):
            with self.nested(branch, region=region, payload=True) as inner:
                mlir.create("scf.yield", [inner.scalar(side)])
        return branch.result


def _write_conversion(x: Conversion, operand: Value) -> Value:
    narrow = mlir.value(
        "arith.bitcast" if x.op == "decode" else "arith.truncf",
        [operand],
        mlir.Type.parse(x.type.mlir),
    )
    if x.op == "encode":
        marks.flag(narrow.owner, marks.EXACT)
    name = "arith.bitcast" if x.op == "encode" else "arith.extf"
    return mlir.value(name, [narrow], mlir.element_type(x.dtype))


def _index_op(name: str, *operands: Value) -> Value:
    return mlir.value(name, operands, ir.IndexType.get())
