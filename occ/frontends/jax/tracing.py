"""Traces a function to StableHLO, with the arrays that it closes over as leading arguments."""

import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun, primitives

from occ.errors import OccError
from occ.frontends.jax.arguments import Call, key_bits
from occ.ir.weights import Weight

_LIBRARIES = (Path(jax.__file__).parent, Path(__file__).parents[2])


@dataclass(frozen=True)
class Traced:
    text: str
    weights: list[Weight]
    results: Any  # how the outputs nest


def trace(call: Call, examples: Sequence[Any]) -> Traced:
    with _reported(call, "JAX cannot trace it"):
        nested, results = jax.make_jaxpr(call.apply, return_shape=True)(*examples)
        flat = _hoisted(nested)
    if not jax.tree.leaves(results):
        raise OccError(f"{call.name}: the function returns no array")

    def function(weights: list[Any], *inputs: Any) -> Any:
        return jaxpr_as_fun(ClosedJaxpr(flat.jaxpr, weights))(*inputs)

    types = [jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in flat.jaxpr.constvars]
    with _reported(call, "this is not supported"):
        export = jax.export.export(jax.jit(function, keep_unused=True), platforms=[call.platform])
        text = export(types, *examples).mlir_module()
    arrays = (np.asarray(key_bits(value), order="C") for value in flat.consts)
    weights = [Weight.of(f"weight{number}", array) for number, array in enumerate(arrays)]
    return Traced(text, weights, jax.tree.structure(results))


def _hoisted(closed: ClosedJaxpr) -> ClosedJaxpr:
    """A jitted function keeps its constants to itself, unless it is traced into its caller."""

    def marked(equation: Any) -> Any:
        if equation.primitive is not primitives.jit_p:
            return equation
        if not (inner := _hoisted(equation.params["jaxpr"])).consts:
            return equation
        return equation.replace(params={**equation.params, "jaxpr": inner, "inline": True})

    equations = list(map(marked, closed.eqns))
    if all(new is old for new, old in zip(equations, closed.eqns)):
        return closed
    inlining = jaxpr_as_fun(closed.replace(jaxpr=closed.jaxpr.replace(eqns=equations)))
    return jax.make_jaxpr(inlining)(*closed.in_avals)


@contextmanager
def _reported(call: Call, what: str) -> Iterator[None]:
    """The user's function may raise anything."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].removesuffix(f" for platform {call.platform}")
        raise OccError(f"{call.name}{_user_line(error)}: {what}: {cause}") from error


def _user_line(error: BaseException) -> str:
    """Where lowering fails, JAX chains an error whose traceback shows where it traced that."""
    for each in filter(None, (error.__cause__, error.__context__, error)):
        for frame in reversed(traceback.extract_tb(each.__traceback__)):
            file = Path(frame.filename)
            if file.name != "contextlib.py" and not any(map(file.is_relative_to, _LIBRARIES)):
                return f": {frame.filename}:{frame.lineno}"
    return ""
