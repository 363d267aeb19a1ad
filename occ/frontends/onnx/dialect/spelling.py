"""How onnx-mlir names ONNX's operators and types."""

import re
from functools import cache

import onnx
from onnx import TensorProto

from occ.abi.element_types import ELEMENT_TYPES
from occ.frontends.onnx.schemas import find_schema
from occ.frontends.onnx.support import NEWEST_OPSET

OPSETS = "occ.opsets"  # on the module: the opset of each domain, for names with no version
NODE_NAME, NAME, DIMENSION_NAMES = "onnx_node_name", "onnx.name", "onnx.dim_params"
CUSTOM, CUSTOM_NAME, CUSTOM_DOMAIN = "onnx.Custom", "function_name", "domain_name"

# An operator's graph attributes, in the order of the operation's regions. Where they are any
# others than these, the operation lists them.
REGION_NAMES = "occ.regions"
REGIONS = {"If": ("then_branch", "else_branch")}
BODY = ("body",)
# Operators with a name of their own where they have one output.
SINGLE_OUTPUT = {
    "MaxPool": "MaxPoolSingleOut",
    "BatchNormalization": "BatchNormalizationInferenceMode",
}

ELEMENTS = {code: type.mlir for code, type in ELEMENT_TYPES.items()}
ELEMENTS[TensorProto.STRING] = "!onnx.String"


@cache
def versioned_name(operator: str, opset: int) -> str:
    """A version whose attributes the newest has dropped or redefined is named, as in SqueezeV11."""
    own, newest = (find_schema("", operator, version) for version in (opset, NEWEST_OPSET))
    if own is None or newest is None:
        return operator
    old, new = ([formal.name for formal in s.definition.inputs] for s in (own, newest))
    is_current = (len(old) == len(new) or old == new[: len(old)]) and all(
        name in newest.attributes and _default(declared) == _default(newest.attributes[name])
        for name, declared in own.attributes.items()
    )
    return operator if is_current else f"{operator}V{own.version}"


def operator_of(name: str) -> tuple[str, int | None]:
    """The operator behind an operation's name, and its version if the name gives one."""
    name = name.removeprefix("onnx.")
    if versioned := re.fullmatch(r"(\w+)V(\d{1,2})", name):
        return versioned[1], int(versioned[2])
    aliases = {alias: operator for operator, alias in SINGLE_OUTPUT.items()}
    return aliases.get(name, name), None


def _default(declared: onnx.defs.OpSchema.Attribute) -> bytes:
    return declared.default_value.SerializeToString()
