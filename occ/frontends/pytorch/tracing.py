"""Runs torch.export on a module or a function."""

import inspect
import re
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch.export import _patches
from torch.utils import _pytree as pytree

from occ.errors import OccError, UsageError
from occ.frontends.pytorch.exported import Traced
from occ.frontends.pytorch.nesting import TENSOR, Arguments, Nest, split_examples
from occ.frontends.pytorch.places import is_users, noting_every_line
from occ.runtime.tensors import as_array, is_tensor

_CONSTANTS = (bool, int, float, str, type(None))
_SMALLEST_SYMBOLIC = 2  # torch.export takes a size of 0 or 1 to be fixed


class _Flat(torch.nn.Module):
    """Takes and returns only tensors, so that export need know nothing of how they are nested."""

    def __init__(self, function: Callable[..., Any], call: Callable[..., list[Any]]) -> None:
        super().__init__()
        self.model, self.call = getattr(function, "__self__", function), call

    def forward(self, *tensors: torch.Tensor) -> list[Any]:
        return self.call(tensors)


def trace(source: Any, examples: Any, shapes: Mapping[str, Sequence[int | str]]) -> Traced:
    origin = getattr(source, "__name__", None) or type(source).__name__
    if examples is None:
        raise UsageError(f"{origin}: it needs example inputs", "occ.compile(model, (x,))")
    source = getattr(source, "_orig_mod", source)  # what torch.compile has wrapped
    args, kwargs = split_examples(examples)
    arguments, given = _arguments(source, args, kwargs)
    if unknown := [name for name in shapes if name not in arguments.names]:
        known = ", ".join(arguments.names)
        raise UsageError(f"{origin}: there is no input '{unknown[0]}'; the inputs are {known}")
    declared = [tuple(shapes.get(name, x.shape)) for name, x in zip(arguments.names, given)]
    tensors = list(map(_stand_in, arguments.names, given, declared))
    dynamic = tuple(
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if isinstance(size, str)}
        for shape in declared
    )
    results: list[Nest] = []

    def call(tensors: Sequence[torch.Tensor]) -> list[Any]:
        args, kwargs = arguments.filled(tensors)
        leaves, spec = pytree.tree_flatten(source(*args, **kwargs))
        results.append(Nest(spec, list(map(_result_leaf, leaves))))
        return [x for x, leaf in zip(leaves, results[-1].leaves) if leaf is TENSOR]

    try:
        with torch.no_grad(), noting_every_line(), warnings.catch_warnings(), ExitStack() as stack:
            if any(dynamic):  # or a recurrent layer's shape is worked out by unrolling it
                stack.enter_context(_patches.register_lstm_while_loop_decomposition())
                stack.enter_context(_patches.register_gru_while_loop_decomposition())
            warnings.filterwarnings("ignore", ".*(_flat_weights|Manually populate|_check_is_size)")
            if isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
                source = _unscripted(source, *arguments.filled(tensors))
            program = torch.export.export(
                _Flat(source, call),
                tuple(tensors),
                {},
                dynamic_shapes=(dynamic,) if any(dynamic) else None,
            )
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
        place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        cause = " ".join(str(error).strip().split("\n\n")[0].split())
        cause = re.sub(r"L\['tensors'\]\[(\d+)\]", lambda k: arguments.names[int(k[1])], cause)
        hint = "torch.cond for a branch on a tensor's value" if "data-dependent" in cause else None
        raise OccError(f"{origin}: {place}torch.export cannot trace it: {cause}", hint) from error
    return Traced(program, origin, arguments, results[-1], declared)


def _arguments(
    source: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Arguments, list]:
    """Also gives the examples' tensors."""
    parameters = _parameter_names(source)
    names = [*parameters, *(f"arg{k}" for k in range(len(parameters), len(args)))][: len(args)]
    order = {name: position for position, name in enumerate(parameters)}
    keywords = sorted(kwargs.items(), key=lambda item: order.get(item[0], len(order)))
    nests, tensors = {}, list[Any]()
    for name, value in (*zip(names, args), *keywords):
        leaves, spec = pytree.tree_flatten(value)
        nests[name] = Nest(spec, [TENSOR if is_tensor(leaf) else leaf for leaf in leaves])
        tensors += filter(is_tensor, leaves)
    return Arguments(nests, len(args)), tensors


def _parameter_names(source: Any) -> list[str]:
    function = source.forward if isinstance(source, torch.nn.Module) else source
    if isinstance(function, torch.ScriptMethod | torch.jit.ScriptFunction):
        return [each.name for each in function.schema.arguments if each.name != "self"]
    if inspect.isbuiltin(function):
        return []
    parameters = inspect.signature(function).parameters.values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]


def _stand_in(name: str, example: Any, shape: Sequence[int | str]) -> torch.Tensor:
    """A tensor of its own, since export would take two inputs that share memory to be one."""
    if len(shape) != len(example.shape):
        raise UsageError(f"input '{name}' has rank {len(example.shape)}, not {len(shape)}")
    sizes = [
        max(own, _SMALLEST_SYMBOLIC) if isinstance(size, str) else size
        for size, own in zip(shape, example.shape)
    ]
    if min(sizes, default=0) < 0:
        raise UsageError(f"input '{name}' cannot have the shape {list(shape)}")
    if isinstance(example, torch.Tensor):
        return torch.zeros(sizes, dtype=example.dtype, device=example.device)
    return torch.zeros(sizes, dtype=getattr(torch, np.dtype(as_array(example).dtype).name))


def _result_leaf(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):
        return TENSOR
    if isinstance(leaf, _CONSTANTS):
        return leaf
    message = f"the compiled model returns None in place of a {type(leaf).__name__}"
    warnings.warn(message, stacklevel=1)
    return None


def _unscripted(source: Any, args: list[Any], kwargs: dict[str, Any]) -> Callable[..., Any]:
    from torch._export.converter import TS2EPConverter

    module = TS2EPConverter(source, (*args, *kwargs.values())).convert().module()
    return lambda *args, **kwargs: module(*args, *kwargs.values())
