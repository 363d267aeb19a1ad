"""Turns `torch.vtensor.literal` into a weight."""

import re
from collections.abc import Callable, Mapping

import numpy as np

from occ.errors import OccError
from occ.frontends.pytorch.element_types import spelt_type
from occ.ir.linalg.constants import Constants
from occ.ir.linalg.values import Unsupported
from occ.ir.mlir import Operation, ir
from occ.ir.scalar import Tensor
from occ.ir.torch_dialect import TensorType
from occ.ir.weights import Weight
from occ.ops.builder import Builder, Value

Source = Callable[[Builder], Tensor]  # adds a weight that was traced with a stand-in for its data
Sources = Mapping[int, Source]  # by the stand-in's `data_ptr`
Resource = np.ndarray | Source

_RESOURCE = re.compile(r"dense_resource<(\w+)>")


def read_literal(
    build: Builder, op: Operation, constants: Constants, arrays: Mapping[str, Resource]
) -> Value:
    """`arrays` holds the resources whose data the module leaves out."""
    attribute, declared = op.attributes["value"], TensorType.of(op.result.type)
    if declared is None:
        raise OccError(f"a constant cannot be a {op.result.type}")
    type_ = spelt_type(declared.element)
    is_dense = isinstance(attribute, ir.DenseElementsAttr)
    if not is_dense and (key := _RESOURCE.match(str(attribute))) and key[1] in arrays:
        if callable(resource := arrays[key[1]]):
            return build.typed(resource(build), type_)
        stored = Weight.of(key[1], resource)
    else:
        try:
            stored = constants.of_attribute("constant", attribute, attribute.type)
        except Unsupported:
            raise OccError(f"cannot read a constant that is a {attribute.type}") from None
    return build.stored_constant(stored, type_)
