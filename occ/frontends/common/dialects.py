"""Tells which framework's dialect a file is in, and readies the text and the parser for it."""

import re

from occ.ir import mlir
from occ.ir.mlir import Module, ir

_FAMILIES = {"stablehlo": "stablehlo", "chlo": "stablehlo", "tosa": "tosa"}
_FAMILIES |= {"torch": "torch", "onnx": "onnx"}

_MHLO_OPERATION = re.compile(r'(?:^|=)[ \t]*"?mhlo\.\w+\b(?!"?\s*[=,}])', re.MULTILINE)
_MHLO_PREFIX = re.compile(r"(?<![\w@.%])mhlo(?=<|\.\w+\b(?!\"?\s*[=}]))")
# MHLO has a tensor for each of these, where StableHLO has an array.
_MHLO_LIST = re.compile(
    r"\b(base_dilations|broadcast_dimensions|broadcast_sizes|dimensions|edge_padding_high"
    r"|edge_padding_low|fft_length|interior_padding|known_expanding_dimensions"
    r"|known_nonexpanding_dimensions|lhs_dilation|limit_indices|permutation|rhs_dilation"
    r"|slice_sizes|start_indices|strides|window_dilations|window_dimensions|window_reversal"
    r"|window_strides)\s*=\s*dense<\[?([^\]>]*)\]?>\s*:\s*tensor<(\d{1,2})x(i64|i1)>"
)
_MESH = re.compile(r"^[ \t]*sdy\.mesh .*", re.MULTILINE)
_SHARDING = re.compile(r"sdy\.(?:sharding_constraint|reshard) (\S+) <@.*> : ")
_ONNX_OPERATION = re.compile(r"\bonnx\.[A-Z]")
_LOCATION = r"(?=[ \t]*(?:loc\(.*)?(?://.*)?$)"
_CONSTANT = re.compile(
    rf"= onnx\.Constant (\{{.*\}} )?((?:dense|sparse)\w*<.*> )?: (tensor<[^ \n]*>){_LOCATION}", re.M
)
_TERMINATOR = re.compile(
    rf"^([ \t]*)(onnx\.(?:Return|Yield))\b(?: (%.*?) : (.*?))?{_LOCATION}", re.M
)


def prepared(source: str | bytes) -> tuple[str | bytes, ir.Context]:
    """A mention of a dialect is enough to load it. The operations decide how the file is read."""
    context = mlir.new_context()

    def mentions(name: str) -> bool:
        return name in source if isinstance(source, str) else name.encode() in source

    if mentions("hlo") or mentions("sdy."):
        from occ.ir import stablehlo

        stablehlo.register(context)
    if mentions("torch"):
        from occ.ir import torch_dialect

        torch_dialect.register(context)
    if isinstance(source, bytes):
        context.allow_unregistered_dialects = mentions("onnx")
        return source, context
    if _ONNX_OPERATION.search(source):
        context.allow_unregistered_dialects, source = True, _generic_onnx(source)
    if mentions("mhlo.") and _MHLO_OPERATION.search(source):
        source = _as_stablehlo(source)
    if mentions("sdy."):
        # There is one device, so it does not matter how JAX would spread an array over several.
        context.allow_unregistered_dialects = True
        source = _SHARDING.sub(r"stablehlo.optimization_barrier \1 : ", _MESH.sub("", source))
    return source, context


def family_of(module: Module) -> str | None:
    """One of stablehlo, tosa, torch and onnx, or None for upstream's own dialects alone."""
    for op in mlir.walk(module.operation):
        if family := _FAMILIES.get(op.name.partition(".")[0]):
            return family
        if op.name == "func.func" and "!torch." in str(op.attributes["function_type"]):
            return "torch"
    return None


def _generic_onnx(text: str) -> str:
    """Rewrites the three operations that onnx-mlir prints in a form of its own, line for line."""

    def constant(match: re.Match[str]) -> str:
        attributes, value, type = match.groups("")
        listed = [attributes.strip()[1:-1], value and f"value = {value}: {type}"]
        return f'= "onnx.Constant"() {{{", ".join(filter(None, listed))}}} : () -> {type}'

    def terminator(match: re.Match[str]) -> str:
        indent, name, operands, types = match.groups("")
        return f'{indent}"{name}"({operands}) : ({types}) -> ()'

    return _TERMINATOR.sub(terminator, _CONSTANT.sub(constant, text))


def _as_stablehlo(text: str) -> str:
    """Lines keep their numbers."""

    def array(found: re.Match[str]) -> str:
        name, listed, count, type_ = found.groups()
        items = [listed] * int(count) if "," not in listed else [listed]
        return f"{name} = array<{type_}{': ' * bool(items)}{', '.join(items)}>"

    text = text.replace("mhlo.copy", "mhlo.convert")
    return _MHLO_LIST.sub(array, _MHLO_PREFIX.sub("stablehlo", text))
