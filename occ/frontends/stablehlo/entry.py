"""Reads an entry function: its inputs, its body and its outputs."""

from collections.abc import Sequence

from occ.abi.signature import Signature, TensorSpec
from occ.errors import OccError
from occ.frontends.common.families import import_families
from occ.frontends.stablehlo.importer import CALLEES, MAX_DEPTH, Importer
from occ.frontends.stablehlo.names import is_known, name_of, place_of, shown_name
from occ.frontends.stablehlo.ops.constants import add_weight
from occ.frontends.stablehlo.values import Complex, Value, element_type, is_complex
from occ.ir import index, mlir
from occ.ir.graph import Graph
from occ.ir.mlir import Module, Operation, PassManager, Type, ir
from occ.ir.scalar import bitcast, cast
from occ.ir.semantics import F32, U32, U64
from occ.ir.weights import Weight
from occ.ops.builder import Builder
from occ.ops.limits import MAX_NODES

_MAX_LISTED = 10
_UPSTREAM = ("affine", "arith", "linalg", "math", "memref", "scf", "tensor", "vector")

import_families("stablehlo")


def read_entry(
    module: Module,
    function: Operation,
    inputs: Sequence[TensorSpec],
    origin: str,
    weights: Sequence[Weight] = (),
) -> Graph:
    """The function's arguments are `weights`, and then `inputs`. The module may be changed."""
    with module.context, ir.Location.unknown():
        _expand(module)
        importer = Importer(module, origin, Signature(tuple(inputs), ()).symbols)
        _survey(importer, function)
        build, type_ = importer.build, function.attributes["function_type"].value
        types = list(type_.inputs)
        given = [_input(build, spec, t) for spec, t in zip(inputs, types[len(weights) :])]
        held = [add_weight(build, weight, t) for weight, t in zip(weights, types)]
        body = importer.function_body(function.attributes["sym_name"].value)
        results = importer.run(body, [*held, *given])
        for value, result_type in zip(results, type_.results):
            _output(build, value, result_type)
    return build.graph


def is_mixed(module: Module) -> bool:
    """Whether it also computes in upstream's dialects, beyond their arithmetic on sizes."""
    names = (op.name for op in mlir.walk(module.operation))
    return any(name.partition(".")[0] in _UPSTREAM and not is_known(name) for name in names)


def _expand(module: Module) -> None:
    """Leaves quantised types, and the CHLO operations that have no lowering, to upstream passes."""
    passes = set()
    for op in mlir.walk(module.operation):
        if op.name.startswith("chlo.") and not is_known(name_of(op)):
            passes.add("chlo-legalize-to-stablehlo")
        if op.name in ("stablehlo.uniform_quantize", "stablehlo.uniform_dequantize"):
            passes |= {"stablehlo-legalize-quant-to-math", "chlo-legalize-to-stablehlo"}
    if passes:
        listed = ",".join(sorted(passes, reverse=True))
        PassManager.parse(f"builtin.module(func.func({listed}))").run(module.operation)


def _survey(importer: Importer, entry: Operation) -> None:
    """Names all the operations that have no lowering, and refuses a program that is too large."""
    symbols, sizes, places = importer.constants.symbols, dict[str, int](), dict[str, str]()

    def size_of(function: Operation, callers: tuple[Operation, ...]) -> int:
        """How many operations the function has, once its calls are expanded."""
        count = 0
        for op in mlir.walk(function):
            name, stack = name_of(op), (*callers, op)
            if not (is_known(name) or name.endswith("return")):
                places.setdefault(shown_name(op), place_of(stack, importer.origin))
            callee = op.attributes[CALLEES[name]].value if name in CALLEES else None
            if callee and callee not in sizes and callee in symbols and len(stack) < MAX_DEPTH:
                sizes[callee] = 0
                sizes[callee] = size_of(symbols[callee].operation, stack)
            count += 1 + sizes.get(callee or "", 0)
        return count

    if size_of(entry, ()) > MAX_NODES:
        raise OccError(f"{importer.origin}: its calls expand to more than {MAX_NODES} operations")
    lines = [f"{place}: {name} is not supported" for name, place in places.items()]
    if lines:
        more = [f"and {len(lines) - _MAX_LISTED} more"] * (len(lines) > _MAX_LISTED)
        raise OccError("\n".join(lines[:_MAX_LISTED] + more))


def _input(build: Builder, spec: TensorSpec, type_: Type) -> Value:
    shape = tuple(index.symbol(dim) if isinstance(dim, str) else dim for dim in spec.shape)
    if is_complex(type_):
        both = build.input(U64, shape)
        real = build.map(lambda bits: bitcast(cast(bits, U32), F32), both)
        return Complex(real, build.map(lambda bits: bitcast(cast(bits >> 32, U32), F32), both))
    element = element_type(type_)
    return build.decoded(build.input(element.stored, shape), element).tensor


def _output(build: Builder, value: Value, type_: Type) -> None:
    if isinstance(value, Complex):
        stored = build.map(
            lambda a, b: cast(bitcast(a, U32), U64) | cast(bitcast(b, U32), U64) << 32,
            value.real,
            value.imag,
        )
    else:
        stored = build.encoded(value, element_type(type_))
    build.graph.outputs.append(stored)
