"""Traces a function to StableHLO, with the arrays that it closes over as leading arguments."""

import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun, jaxprs_in_params, primitives

from occ.errors import OccError
from occ.frontends.jax.arguments import Call, key_bits
from occ.ir.weights import Weight

_LINE = re.compile(r".+?:\d+")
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
    with _reported(call, "this is not supported", flat.jaxpr):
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
def _reported(call: Call, what: str, jaxpr: Jaxpr | None = None) -> Iterator[None]:
    """The user's function may raise anything."""
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0].removesuffix(f" for platform {call.platform}")
        place = _line_of_primitive(jaxpr, cause) if jaxpr else None
        place = place or _line_in_traceback(error)
        raise OccError(": ".join(filter(None, (call.name, place, what, cause)))) from error


def _line_of_primitive(jaxpr: Jaxpr, message: str) -> str | None:
    """Where the user's code leads to the primitive that the message names, or "" if unknown."""
    for equation in jaxpr.eqns:
        inner = [_line_of_primitive(body, message) for body in jaxprs_in_params(equation.params)]
        found = [place for place in inner if place is not None]
        if found or f"'{equation.primitive.name}'" in message:
            own = _LINE.match(source_info_util.summarize(equation.source_info))
            return next(filter(None, found), own[0] if own else "")
    return None


def _line_in_traceback(error: BaseException) -> str | None:
    """Where lowering fails, JAX chains an error whose traceback shows where it traced that."""
    for each in filter(None, (error.__cause__, error.__context__, error)):
        for frame in reversed(traceback.extract_tb(each.__traceback__)):
            file = Path(frame.filename)
            if file.name != "contextlib.py" and not any(map(file.is_relative_to, _LIBRARIES)):
                return f"{frame.filename}:{frame.lineno}"
    return None
